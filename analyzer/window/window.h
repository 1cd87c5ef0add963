#pragma once

// The part of a trace that a report is about. It has a clock of its own, which starts at 0 and
// stands still between the instances of a repeated range.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/calibration.h"
#include "trace/model/trace.h"

namespace streamcheck {

struct WindowRequest {
  std::optional<std::string> range{};
  // Counted from the issue of the trace's first operation.
  std::optional<Ns> from{};
  std::optional<Ns> to{};
  ProcessId process{};  // none for all
};

struct Window {
  struct Span {
    Ns start = 0;
    Ns end = 0;
    Ns last_issue = 0;  // calls after this are outside, although work goes on until `end`
    Ns offset = 0;      // `start` on the window's clock
  };
  std::vector<Span> spans{};
  // The spans are the stretches of a folded trace, and stand for all that lies between them too.
  bool folded = false;
  ProcessId process{};  // set if it holds only what that does. Its spans are those of all.

  // The instances of the range that was asked for, or else the steps that a framework marked.
  struct Marks {
    std::string name{};
    bool asked_for = false;
    ThreadId thread{};
    // On the window's clock: when each began on that thread, and when the last ended there.
    std::vector<Ns> starts{};
    Ns end = 0;
    std::vector<Ns> lengths{};  // each up to the end of its work
  } marks{};

  Ns length() const { return spans.back().offset + spans.back().end - spans.back().start; }
  // These two are as the user is told them: with what a folded trace leaves out.
  Ns whole_length() const { return folded ? spans.back().end - spans.front().start : length(); }
  Ns whole_time(Ns local) const { return folded ? trace_time(local) - spans.front().start : local; }
  Ns trace_time(Ns local) const;
  // A trace time on the window's clock.
  Ns local(Ns time) const;
  // For what a thread does at that time.
  bool holds(Ns time) const;
  bool holds(ProcessId other) const { return !process || other == process; }
  // True for work issued in the window, and for earlier work that runs into it.
  bool holds(const Trace& trace, const Operation& op) const;
};

// When the call that issued it began, or else when it started.
inline Ns issue_time(const Trace& trace, const Operation& op) {
  return op.call ? std::min(trace.calls[op.call].start, op.start) : op.start;
}

// Throws if the trace, or the part of it asked for, has no GPU work.
Window choose_window(const Trace& trace, const WindowRequest& request,
                     const Calibration& calibration);

}  // namespace streamcheck

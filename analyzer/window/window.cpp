#include "analyzer/window/window.h"

#include <fmt/format.h>
#include <algorithm>
#include <iterator>
#include <limits>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "frameworks/library.h"
#include "trace/cuda/cuda_api.h"

namespace streamcheck {
namespace {

bool is_cut(const Trace& trace, std::string_view end) {
  return std::ranges::any_of(trace.processes,
                             [&](const Process& process) { return !process.setting(end).empty(); });
}

// The last sign, up to `limit`, of work that is not in the trace: a wait that no work in it ended,
// or a stream's first work starting late.
Ns last_sign_of_unseen_work(const Trace& trace, const Calibration& calibration, Ns limit) {
  Ns last = trace.calls.empty() ? std::numeric_limits<Ns>::min() : trace.calls.begin()->start;
  std::vector<Ns> ends;
  Table<StreamId, bool> used(trace.streams.size());
  for (const Operation& op : trace.ops) {
    if (op.start > limit) break;
    ends.push_back(op.end);
    if (!used[op.stream] &&
        (!op.call || op.start - trace.calls[op.call].end > calibration.unseen_wait))
      last = std::max(last, op.start);
    used[op.stream] = true;
  }
  std::ranges::sort(ends);
  for (const Call& call : trace.calls) {
    const bool may_wait = is_sync(call.kind) || is_query(call.kind) || call.kind == CallKind::kFree;
    if (!may_wait || call.end > limit || call.end - call.start < calibration.unseen_wait) continue;
    const auto next = std::ranges::lower_bound(ends, call.end - calibration.unseen_wait);
    if (next == ends.end() || *next > call.end + calibration.unseen_wait)
      last = std::max(last, call.end);
  }
  return last;
}

// A recording that begins or ends in mid-run lacks records at its edges: of work from before it
// that is still in flight, and of the last calls' work. Nothing may be blamed for waits that such
// work caused. This is the part of `all` in which both calls and work were seen.
Window::Span fully_recorded_part(const Trace& trace, const Calibration& calibration,
                                 Window::Span all) {
  if (is_cut(trace, kCaptureEnd)) {
    Window::Span called{all.start, all.start, all.start};
    for (const Operation& op : trace.ops) {
      if (!op.call) continue;
      called.end = std::max(called.end, op.end);
      called.last_issue = std::max(called.last_issue, issue_time(trace, op));
    }
    if (called.end > all.start) all = called;
  }
  // At least half of the calls' time is kept.
  if (is_cut(trace, kCaptureStart)) {
    const Ns limit = all.start + (all.last_issue - all.start) / 2;
    all.start = std::clamp(last_sign_of_unseen_work(trace, calibration, limit), all.start, limit);
  }
  return all;
}

using Span = Window::Span;

// The last span that starts at or before the time, or else the first.
template <class Spans>
auto span_at(Spans& spans, Ns time) {
  if (spans.size() == 1) return spans.begin();
  const auto next = std::ranges::upper_bound(spans, time, {}, &Span::start);
  return next == spans.begin() ? next : next - 1;
}

Span whole(const Trace& trace) {
  Span span{std::numeric_limits<Ns>::max(), std::numeric_limits<Ns>::min()};
  for (const Operation& op : trace.ops) {
    span.start = std::min(span.start, issue_time(trace, op));
    span.end = std::max(span.end, op.end);
  }
  span.last_issue = span.end;
  return span;
}

[[noreturn]] void no_such_range(const Trace& trace, const std::string& name) {
  const bool with_domain = name.find('@') != std::string::npos;
  std::set<std::string> names;
  for (const Range& range : trace.ranges) {
    names.insert(with_domain ? fmt::format("{}@{}", trace.names[range.name], trace.domain_of(range))
                             : trace.names[range.name]);
  }
  const std::vector<std::string_view> known(names.begin(), names.end());
  throw Error(fmt::format("the trace has no NVTX range named '{}'", name),
              known.empty() ? "it has no ranges at all" : suggest(name, known));
}

// Joins spans that overlap. They are sorted by start.
std::vector<Span> merged(const std::vector<Span>& spans) {
  std::vector<Span> joined;
  for (const Span& span : spans) {
    if (joined.empty() || span.start >= joined.back().end) {
      joined.push_back(span);
    } else {
      joined.back().end = std::max(joined.back().end, span.end);
      joined.back().last_issue = std::max(joined.back().last_issue, span.last_issue);
    }
  }
  return joined;
}

// One that the recording cut would pass for a short step, so those count only where none is whole.
std::vector<Range> ranges_named(const Trace& trace, const std::string& typed) {
  std::vector<Range> named;
  std::ranges::copy_if(trace.ranges, std::back_inserter(named), [&](const Range& range) {
    return names_range(typed, trace.names[range.name], trace.domain_of(range));
  });
  if (named.empty()) no_such_range(trace, typed);
  if (!std::ranges::all_of(named, &Range::cut))
    std::erase_if(named, [](const Range& range) { return range.cut; });
  return named;
}

// The ranges with which a framework marked its steps, if most work was issued between their ends.
std::vector<Range> marked_steps(const Trace& trace, std::string& name) {
  for (const Library& library : known_libraries()) {
    for (const std::string_view start : library.step_ranges) {
      std::vector<Range> steps;
      std::ranges::copy_if(trace.ranges, std::back_inserter(steps), [&](const Range& range) {
        return !range.cut && trace.names[range.name].starts_with(start);
      });
      if (steps.empty()) continue;
      const auto inside = std::ranges::count_if(trace.ops, [&](const Operation& op) {
        const Ns issued = issue_time(trace, op);
        return issued >= steps.front().start && issued <= steps.back().end;
      });
      if (2 * inside < std::ssize(trace.ops)) continue;
      name = trace.names[steps.front().name].substr(0, start.find_last_not_of("_[") + 1);
      return steps;
    }
  }
  return {};
}

// The instances of a range, each lasting until the work issued in it has ended.
std::vector<Span> instances(const Trace& trace, const std::vector<Range>& ranges, ThreadId only,
                            ProcessId process = {}) {
  std::vector<Span> spans;
  for (const Range& range : ranges) {
    if (!only || range.thread == only) spans.push_back({range.start, range.end, range.end});
  }
  spans = merged(spans);
  for (const Operation& op : trace.ops) {
    if (process && trace.process_of(op.stream) != process) continue;
    const Ns issued = issue_time(trace, op);
    Span& span = *span_at(spans, issued);
    if (issued >= span.start && issued <= span.last_issue) span.end = std::max(span.end, op.end);
  }
  return spans;
}

// What a folded trace has of `all`.
std::vector<Span> stretches_of(const Trace& trace, const Span& all) {
  std::vector<Range> stretches;
  for (const Fold::Stretch& stretch : trace.fold.stretches) {
    const Ns start = std::max(stretch.start, all.start);
    if (const Ns end = std::min(stretch.last_issue, all.last_issue); start < end)
      stretches.push_back({start, end});
  }
  return stretches.empty() ? std::vector{all} : merged(instances(trace, stretches, {}));
}

void clip(std::vector<Span>& spans, Ns from, Ns to) {
  std::erase_if(spans, [&](const Span& span) { return span.end < from || span.start > to; });
  for (Span& span : spans) {
    span = {std::max(span.start, from), std::min(span.end, to), std::min(span.last_issue, to)};
  }
}

// Where steps are pipelined, each counts from the end of the one before.
std::vector<Ns> step_lengths(const std::vector<Span>& steps) {
  std::vector<Ns> lengths;
  Ns reached = std::numeric_limits<Ns>::min();
  for (const Span& step : steps) {
    lengths.push_back(std::max<Ns>(0, step.end - std::max(step.start, reached)));
    reached = std::max(reached, step.end);
  }
  return lengths;
}

}  // namespace

Ns Window::local(Ns time) const {
  const Span& span = *span_at(spans, time);
  return span.offset + std::clamp(time, span.start, span.end) - span.start;
}

Ns Window::trace_time(Ns local) const {
  const auto later = std::ranges::upper_bound(spans, local, {}, &Span::offset);
  const Span& span = later == spans.begin() ? *later : *std::prev(later);
  return span.start + local - span.offset;
}

bool Window::holds(Ns time) const {
  const Span& span = *span_at(spans, time);
  return time >= span.start && time <= span.last_issue;
}

bool Window::holds(const Trace& trace, const Operation& op) const {
  if (process && trace.process_of(op.stream) != process) return false;
  const Ns issued = issue_time(trace, op);
  const auto span = span_at(spans, issued);
  if (issued >= span->start && issued <= span->last_issue) return op.start <= span->end;
  return issued <= spans.back().last_issue && local(op.start) < local(op.end);
}

Window choose_window(const Trace& trace, const WindowRequest& request,
                     const Calibration& calibration) {
  if (trace.ops.empty()) {
    throw Error("the trace has no GPU work", fmt::format("{}", fmt::join(trace.warnings, "; ")));
  }
  const Span everything = whole(trace);
  const Span all = fully_recorded_part(trace, calibration, everything);
  Window window{.spans = {all}, .process = request.process};
  Window::Marks& marks = window.marks;
  marks = {.name = request.range.value_or(""), .asked_for = request.range.has_value()};
  const std::vector<Range> named =
      request.range ? ranges_named(trace, *request.range) : marked_steps(trace, marks.name);
  std::vector<Span> steps;
  if (!named.empty()) {
    steps = instances(trace, named, named.front().thread);
    // A step's host work before its first launch is part of it.
    const Ns end = std::max(all.end, steps.back().end);
    window.spans = request.range
                       ? merged(instances(trace, named, {}))
                       : std::vector<Span>{{std::min(all.start, steps[0].start), end, end}};
    const auto own = std::ranges::find_if(named, [&](const Range& range) {
      return window.holds(trace.threads[range.thread].process);
    });
    marks.thread = own != named.end() ? own->thread : ThreadId();
    if (window.process)
      steps = marks.thread ? instances(trace, named, marks.thread, window.process)
                           : std::vector<Span>();
  }
  if (trace.fold) {
    window.spans = stretches_of(trace, window.spans.front());
    window.folded = true;
    std::erase_if(steps, [&](const Span& step) { return !window.holds(step.start); });
  }
  const Ns earliest = all.start > everything.start ? all.start : std::numeric_limits<Ns>::min();
  const Ns from = request.from ? all.start + *request.from : earliest;
  const Ns to = request.to ? all.start + *request.to : std::numeric_limits<Ns>::max();
  if (from >= to) throw Error("--from must be before --to");
  clip(window.spans, from, to);
  clip(steps, from, to);
  marks.lengths = step_lengths(steps);

  Ns offset = 0;
  for (Span& span : window.spans) {
    span.offset = offset;
    offset += span.end - span.start;
  }
  if (offset == 0 || std::ranges::none_of(
                         trace.ops, [&](const Operation& op) { return window.holds(trace, op); })) {
    throw Error("there is no GPU work in that part of the trace",
                fmt::format("the whole trace lasts {}", duration_text(all.end - all.start)));
  }
  for (const Span& step : steps) marks.starts.push_back(window.local(step.start));
  marks.end =
      window.local((request.range || steps.empty() ? window.spans : steps).back().last_issue);
  return window;
}

}  // namespace streamcheck

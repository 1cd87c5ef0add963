#pragma once

// The window of a trace as a program that can be run again: host steps in the order in which CUDA
// took them, each with the work that it issued. All times are on the window's clock. Once it is
// laid out, it has no more need of the trace's calls.

#include <tsl/robin_map.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <ranges>
#include <vector>

#include "analyzer/graph/reason.h"
#include "analyzer/window.h"
#include "trace/trace.h"

namespace streamcheck {

using StepId = Id<struct StepTag>;
using WorkId = Id<struct WorkTag>;
using LabelId = Id<struct LabelTag>;

// Work that follows its stream's last within this was queued behind it, not issued afterwards.
inline constexpr Ns kQueuedGap = 20 * kMicrosecond;

// What a call waits for before it returns.
enum class Wait : std::uint8_t {
  kNothing,
  kDevice,
  kStream,
  kEvent,
  kOwnWork,    // the end of what it issued
  kWorkStart,  // the start of `awaited`, after issuing: how the driver stages a pageable upload
  kWorkEnd,    // the end of `awaited`, before issuing
  kOtherCall,  // the return of `other`, before issuing
};

// What a reader knows a call by.
struct Label {
  NameId name{};
  SiteId site{};
};

// Time around a call that is not the program's own. Few calls have any.
struct Overheads {
  Ns recorder = 0;  // the recording tool's
  Ns loading = 0;   // the driver loading or compiling code
};

// One host call. Its thread's time since the call before divides, in this order, into
//
//   gap | recorder | loading | head | blocked | tail
//
// where `recorder` and `loading` are its Overheads, and `blocked` is what the replay works out.
// Work is issued at the end of the head, or at the end of the tail if the call waits first.
//
// Steps are the largest part of a report's memory, so what few of them have is kept in the Program.
struct Step {
  Ns start = 0;  // of the head: recorder and loading time within the call are moved before it
  Ns end = 0;
  Ns gap = 0;
  Ns head = 0;
  Ns tail = 0;
  // None for the two steps that mark a range's ends, and for work whose call is not in the window.
  LabelId call{};
  ThreadId thread{};  // none for such work
  ContextId context{};
  StreamId stream{};
  StepId previous{};  // on its thread
  StepId other{};     // the event record that it awaits, or the call that held it up
  WorkId awaited{};
  WorkId first_work{};
  std::uint32_t work_count = 0;
  CallKind kind{};
  Wait wait{};
  Reason stall{};  // why it waits
  // Its gap counts from other threads' calls (see Program::handoffs), not from `previous`.
  bool handed_off : 1 = false;
  bool has_overheads : 1 = false;

  auto work() const {
    return std::views::iota(std::uint32_t{0}, work_count) |
           std::views::transform(
               [first = first_work.value](std::uint32_t i) { return WorkId(first + i); });
  }
  bool waits_after_issue() const { return wait == Wait::kOwnWork || wait == Wait::kWorkStart; }
  bool issues_in_head() const { return wait == Wait::kNothing || waits_after_issue(); }
  Ns blocked() const { return end - start - head - tail; }
  Ns issued() const { return issues_in_head() ? start + head : end; }
};

// A first launch that the driver held back until all earlier work had ended.
enum class Fence : std::uint8_t { kNone, kOwn, kAllStreams };

struct Work {
  // Where work overlapped what it depends on, as with programmatic dependent launch, this is the
  // end of that other work: the overlap is not counted twice.
  Ns start = 0;
  Ns end = 0;
  OpId op{};
  StepId step{};
  // A dependency that timing shows and no call explains.
  WorkId after{};
  Reason after_reason{};  // kConnection waits for its start, kInferredOrder for its end
  Fence fence{};
  bool first_launch = false;  // of this kernel in this context

  Ns length() const { return end - start; }
};

struct Callback {
  Ns end = 0;
  Ns length = 0;
};

struct Program {
  const Trace* trace = nullptr;
  Ns length = 0;
  Table<StepId, Step> steps{};
  Table<WorkId, Work> work{};  // in the order of their steps
  std::vector<WorkId> work_by_start{};
  StepId range_end{};  // the program ends with this step or its last work, whichever is later

  // A step, and a call whose return its thread waited for. By step, and then the latest call first.
  std::vector<std::pair<StepId, StepId>> handoffs{};
  std::vector<std::pair<WorkId, WorkId>> graph_edges{};  // later, earlier; sorted
  std::map<StepId, Callback> callbacks{};
  Table<LabelId, Label> labels{};
  tsl::robin_map<std::uint32_t, Overheads> overheads_by_step{};

  auto handed_off_by(StepId id) const {
    return std::ranges::equal_range(handoffs, id, {}, &std::pair<StepId, StepId>::first) |
           std::views::values;
  }
  Label label(const Step& step) const { return step.call ? labels[step.call] : Label(); }
  Overheads overheads(StepId id) const {
    return steps[id].has_overheads ? overheads_by_step.at(id.value) : Overheads();
  }
  void add_overheads(StepId id, const Overheads& more);

  const Operation& op(WorkId id) const { return trace->ops[work[id].op]; }
  // The operation of a step that issued exactly one; otherwise null.
  const Operation* sole_op(const Step& step) const {
    return step.work_count == 1 && step.kind != CallKind::kGraphLaunch ? &op(step.first_work)
                                                                       : nullptr;
  }
};

// Lays out steps and work. What they wait for is filled in by build_model(). Throws if the trace
// has no calls to go by.
Program lay_out(const Trace& trace, const Window& window);

// False where the head was measured up to the work's start, and so includes the latency.
inline bool has_issue_latency(const Step& step) {
  return step.call && !step.waits_after_issue() && (step.wait != Wait::kNothing || step.tail == 0);
}

// Whether the call takes a place in its stream's order without being GPU work.
constexpr bool is_marker(CallKind kind) {
  return kind == CallKind::kEventRecord || kind == CallKind::kStreamWait ||
         kind == CallKind::kHostFunction;
}

// Whether pageable memory alone makes this copy hold its thread. A download always does. An upload
// goes through a staging buffer, which takes a small one whole.
constexpr bool needs_staging(const Operation& copy) {
  constexpr Int kStagingBytes = Int{1} << 20;
  return copy.host_memory == MemoryKind::kPageable &&
         (copy.direction == Direction::kDownload || copy.bytes > kStagingBytes);
}

constexpr bool joins_legacy_stream(StreamKind kind) {
  return kind == StreamKind::kBlocking || kind == StreamKind::kPerThread;
}

}  // namespace streamcheck

#pragma once

// The window of a trace as a program that can be run again: host calls in the order in which CUDA
// took them, each with the work that it issued. All times are on the window's clock.

#include <tsl/robin_map.h>
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <ranges>
#include <span>
#include <string_view>
#include <vector>

#include "analyzer/window/window.h"
#include "base/containers.h"
#include "trace/model/trace.h"

namespace streamcheck {

// Why one thing waits for another. It labels the graph's edges, and owns time in the blame.
enum class Reason : std::uint8_t {
  kNone,
  // On the host.
  kHostTime,
  kCallCost,
  kRecorder,
  kSync,
  kBlockingCopy,
  kPageable,
  kFree,
  kStackGrowth,
  kQueueFull,
  kLaunchBlocking,
  kOtherThread,
  // On the GPU.
  kIssue,
  kStreamOrder,
  kBarrier,
  kEventWait,
  kGraphEdge,
  kInferredOrder,
  kConnection,
  kLazyLoad,
  kCallback,
  kGpuFull,
  kCopyEngine,
  kSharedGpu,
  kLatency,
  kUnexplained,
};

constexpr auto spellings(Reason /*tag*/) {
  return std::to_array<std::string_view>(
      {"none",          "host-time",         "call-cost",         "recorder",
       "host-sync",     "blocking-copy",     "pageable-memory",   "free",
       "stack-growth",  "launch-queue-full", "launch-blocking",   "other-thread",
       "issue",         "stream-order",      "null-stream",       "event-wait",
       "graph-edge",    "inferred-order",    "shared-connection", "lazy-loading",
       "host-callback", "gpu-full",          "copy-engine-busy",  "shared-gpu",
       "latency",       "unexplained"});
}

inline constexpr std::size_t kReasonCount = spellings(Reason{}).size();

using HostCallId = Id<struct HostCallTag>;
using WorkId = Id<struct WorkTag>;
using LabelId = Id<struct LabelTag>;
using AccessId = Id<struct AccessTag>;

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

// What a reader knows a call by. Calls with different stacks have different labels.
struct Label {
  NameId name{};
  SiteId site{};
  StackId stack{};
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
// Calls are the largest part of a report's memory, so what few of them have is kept in the Program.
struct HostCall {
  Ns start = 0;  // of the head: recorder and loading time within the call are moved before it
  Ns end = 0;
  Ns gap = 0;
  Ns head = 0;
  Ns tail = 0;
  // None for the two entries that mark a range's ends, and for work whose call is not in the
  // window.
  LabelId label{};
  ThreadId thread{};  // none for such work
  ContextId context{};
  StreamId stream{};
  HostCallId previous{};  // on its thread
  HostCallId other{};     // the event record that it awaits, or the call that held it up
  WorkId awaited{};
  WorkId first_work{};
  std::uint32_t work_count = 0;
  CallKind kind{};
  Wait wait{};
  Reason stall{};  // why it waits
  // Its gap counts from other threads' calls (see Program::handoffs), not from `previous`.
  bool handed_off : 1 = false;
  bool has_overheads : 1 = false;
  // It returned long after all that it is known to wait for: the trace lacks what it waited for.
  bool waited_unseen : 1 = false;
  bool captured : 1 = false;  // it added to a graph, and did nothing else
  // A polling loop with enough time between its queries for other work.
  bool sparse_polls : 1 = false;
  // A stream wait whose event the trace does not give.
  bool unknown_event : 1 = false;
  bool sampled : 1 = false;  // see Call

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
  HostCallId call{};
  // A dependency that timing shows and no call explains.
  WorkId after{};
  Reason after_reason{};  // kConnection waits for its start, kInferredOrder for its end
  Fence fence{};
  bool first_launch = false;  // of this kernel in this context
  // Where it would run if its stream or graph were split into independent chains; 0 if it stays.
  std::uint8_t branch = 0;

  Ns length() const { return end - start; }
};

struct Callback {
  Ns end = 0;
  Ns length = 0;
};

// How sure it is that two uses of memory conflict.
enum class Sureness : std::uint8_t {
  kNearby,    // they have different addresses in one allocation, and a kernel's reach is not known
  kPossible,  // nothing says that a kernel writes there, or that the host uses the memory
  kLikely,    // a pointer is not const, or the host's buffer is used again
  kCertain,
};
constexpr auto spellings(Sureness /*tag*/) {
  return std::to_array<std::string_view>({"nearby", "possible", "likely", "certain"});
}

// Two pieces of work use the same memory, and one of them writes it.
struct Hazard {
  enum class Kind : std::uint8_t {
    kRecycled,     // a caching allocator seems to have given the memory to a new tensor
    kReallocated,  // it was freed in between
    kOverwrite,    // the later one needs only the room, so a second buffer would part them
    kResult,       // the later one needs what the earlier one wrote
  };
  WorkId later{};
  WorkId earlier{};
  AccessId later_access{};
  AccessId earlier_access{};
  Kind kind{};
  Sureness sureness{};
  bool ordered = false;  // by the program as it was recorded

  // No fix may part the two.
  bool binds() const { return ordered && kind >= Kind::kOverwrite; }
};

// The host reads what work wrote, or refills what it read.
struct HostUse {
  HostCallId after{};     // once this call has returned
  HostCallId earliest{};  // where `after` is a guess: the first call after which it was free to
  WorkId work{};
  AccessId access{};
  Sureness sureness{};
  bool writes = false;

  bool binds() const { return !writes && sureness >= Sureness::kLikely; }
};

struct Program {
  const Trace* trace = nullptr;
  Calibration calibration{};
  Ns length = 0;
  Table<HostCallId, HostCall> calls{};
  Table<WorkId, Work> work{};  // in the order of their calls
  std::vector<WorkId> work_by_start{};
  HostCallId range_end{};  // the program ends with this call or its last work, whichever is later
  // No work can start before this: the GPU was busy with work from before the recording.
  Ns unseen_until = 0;

  // A call, and a call whose return its thread waited for. By call, and then the latest call first.
  std::vector<std::pair<HostCallId, HostCallId>> handoffs{};
  std::vector<std::pair<WorkId, WorkId>> graph_edges{};  // later, earlier; sorted
  std::map<HostCallId, Callback> callbacks{};
  std::vector<Migration> migrations{};             // by start
  Table<ThreadId, std::vector<Sample>> samples{};  // by start
  Table<LabelId, Label> labels{};
  tsl::robin_map<std::uint32_t, Overheads> overheads_by_call{};

  // For a folded trace: its window, and how many calls each one stands for, from these calls on.
  Window folded{};
  std::vector<std::pair<HostCallId, double>> weights{};

  // These are empty unless the trace has addresses.
  std::vector<Hazard> hazards{};     // by the later work
  std::vector<HostUse> host_uses{};  // by the call before
  // Queries that did not poll, and found an event or this stream finished.
  FlatMap<HostCallId, StreamId> finished_queries{};

  double weight(HostCallId id) const {
    const auto later =
        std::ranges::upper_bound(weights, id, {}, &std::pair<HostCallId, double>::first);
    return later == weights.begin() ? 1 : std::prev(later)->second;
  }
  std::span<const Hazard> hazards_of(WorkId first, std::size_t count) const {
    const auto at = [&](std::size_t id) {
      return std::ranges::lower_bound(hazards, WorkId(id), {}, &Hazard::later);
    };
    return {at(first.value), at(first.value + count)};
  }
  std::span<const Hazard> hazards_of(const HostCall& call) const {
    return hazards_of(call.first_work, call.work_count);
  }
  std::span<const HostUse> uses_after(HostCallId id) const {
    return std::ranges::equal_range(host_uses, id, {}, &HostUse::after);
  }
  auto handed_off_by(HostCallId id) const {
    return std::ranges::equal_range(handoffs, id, {}, &std::pair<HostCallId, HostCallId>::first) |
           std::views::values;
  }
  // Those that touch [from, to).
  std::span<const Sample> samples_in(ThreadId thread, Ns from, Ns to) const {
    const auto first = std::ranges::lower_bound(samples[thread], from, {}, &Sample::end);
    return {first, std::ranges::lower_bound(first, samples[thread].end(), to, {}, &Sample::start)};
  }
  // The end of the call's gap, before the time that is not the program's own.
  Ns gap_end(HostCallId id) const {
    const Overheads apart = overheads(id);
    return calls[id].start - apart.loading - apart.recorder;
  }
  // How many a data loader can have beside this thread. 0 if the trace does not say.
  Int room_for_workers(ThreadId thread) const {
    const Int cores = trace->processes[trace->threads[thread].process].cores;
    return std::clamp<Int>(cores - 1, 0, calibration.most_workers);
  }
  bool has_call(CallKind kind) const {
    return std::ranges::find(calls, kind, &HostCall::kind) != calls.end();
  }
  Label label(const HostCall& call) const { return call.label ? labels[call.label] : Label(); }
  Overheads overheads(HostCallId id) const {
    return calls[id].has_overheads ? overheads_by_call.at(id.value) : Overheads();
  }
  void add_overheads(HostCallId id, const Overheads& more);

  // Whether pageable memory alone makes this copy hold its thread. A download always does. An
  // upload goes through a staging buffer, which takes a small one whole.
  bool needs_staging(const Operation& copy) const {
    return copy.host_memory == MemoryKind::kPageable &&
           (copy.direction == Direction::kDownload || copy.bytes > calibration.staging_bytes);
  }

  std::string_view api_name(const HostCall& call) const {
    return call.label ? std::string_view(trace->names[labels[call.label].name]) : "";
  }
  const Operation& op(WorkId id) const { return trace->ops[work[id].op]; }
  bool communicates(WorkId id) const {
    return op(id).shape && trace->shapes[op(id).shape].communication;
  }
  // The operation of a call that issued exactly one; otherwise null.
  const Operation* sole_op(const HostCall& call) const {
    return call.work_count == 1 && call.kind != CallKind::kGraphLaunch ? &op(call.first_work)
                                                                       : nullptr;
  }
};

// Lays out calls and work. What they wait for is filled in by build_model(). Throws if the trace
// has no calls to go by.
Program lay_out(const Trace& trace, const Window& window, const Calibration& calibration);

// A 2D or 3D copy, whose rate depends on the width of its rows.
bool is_strided(const Trace& trace, const Operation& copy);

// False where the head was measured up to the work's start, and so includes the latency.
inline bool has_issue_latency(const HostCall& call) {
  return call.label && !call.waits_after_issue() && (call.wait != Wait::kNothing || call.tail == 0);
}

// Whether the call takes a place in its stream's order without being GPU work.
constexpr bool is_marker(CallKind kind) {
  return kind == CallKind::kEventRecord || kind == CallKind::kStreamWait ||
         kind == CallKind::kHostFunction;
}

constexpr bool joins_legacy_stream(StreamKind kind) {
  return kind == StreamKind::kBlocking || kind == StreamKind::kPerThread;
}

// Some of a program's work, in order of its start or of its end.
class WorkIndex {
 public:
  template <class Wanted>
  WorkIndex(const Program& program, Ns Work::* moment, Wanted wanted)
      : program_(program), moment_(moment) {
    for (const WorkId id : program.work_by_start) {
      if (wanted(id)) order_.push_back(id);
    }
    sort_nearly_sorted(order_, [this](WorkId a, WorkId b) { return time(a) < time(b); });
  }

  Ns time(WorkId id) const { return program_.work[id].*moment_; }

  // Those whose moment is in [from, to].
  std::span<const WorkId> between(Ns from, Ns to) const {
    const auto key = [this](WorkId id) { return time(id); };
    const auto first = std::ranges::lower_bound(order_, from, {}, key);
    return {first, std::ranges::upper_bound(first, order_.end(), to, {}, key)};
  }

  // The last whose moment is at or before `until`, if any.
  WorkId last_before(Ns until) const {
    const std::span<const WorkId> found = between(0, until);
    return found.empty() ? WorkId() : found.back();
  }

 private:
  const Program& program_;
  Ns Work::* moment_;
  std::vector<WorkId> order_;
};

}  // namespace streamcheck

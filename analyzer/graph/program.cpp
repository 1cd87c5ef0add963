#include "analyzer/graph/program.h"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>
#include <unordered_map>

#include "trace/cuda_api.h"
#include "trace/error.h"
#include "trace/sort.h"

namespace streamcheck {
namespace {

// Two queries can be a look before and after other work. From three on, it is a loop.
constexpr std::uint32_t kPollingRepeats = 3;

// A step before its place is known.
struct Entry {
  Ns place = 0;
  CallId call{};
  OpId op{};  // if it has no call
};

bool orders_work(const Call& call) { return call.stream || is_sync(call.kind); }

// The calls to replay. One made inside another is the driver's doing and is left out, unless it
// orders work.
Table<CallId, bool> choose_calls(const Trace& trace, const Window& window) {
  Table<CallId, bool> chosen(trace.calls.size());
  Table<ThreadId, Ns> busy_until(trace.threads.size(), std::numeric_limits<Ns>::min());
  for (const CallId id : trace.calls.ids()) {
    const Call& call = trace.calls[id];
    if (!window.holds(call)) continue;
    if (call.end <= busy_until[call.thread] && call.start < busy_until[call.thread] &&
        !orders_work(call)) {
      continue;
    }
    chosen[id] = true;
    busy_until[call.thread] = call.end;
  }
  return chosen;
}

// An allocation can wait through several frees of another thread. It comes after the last of them.
void place_after_lock_holders(const Trace& trace, Table<CallId, Ns>& places) {
  constexpr Ns kLongCall = 200 * kMicrosecond;
  constexpr std::size_t kMostWaiting = 16;  // keeps this linear
  std::vector<CallId> waiting;
  for (const CallId id : trace.calls.ids()) {
    const Call& call = trace.calls[id];
    if (call.end - call.start < kLongCall) continue;
    std::erase_if(waiting, [&](CallId other) { return trace.calls[other].end <= call.start; });
    if (call.kind == CallKind::kFree || call.kind == CallKind::kUnpin) {
      for (const CallId other : waiting) {
        const Call& held = trace.calls[other];
        if (held.thread != call.thread &&
            trace.threads[held.thread].process == trace.threads[call.thread].process &&
            call.end <= held.end)
          places[other] = call.start + 1;
      }
    } else if ((call.kind == CallKind::kAlloc || call.kind == CallKind::kPin) &&
               waiting.size() < kMostWaiting) {
      waiting.push_back(id);
    }
  }
}

// Calls are placed by their start. But of two threads' overlapping calls either can reach the
// driver first, and the order on the GPU tells which: a call may move as far as its own end.
std::vector<Entry> place(const Trace& trace, const std::vector<OpId>& ops,
                         const Table<CallId, bool>& chosen) {
  constexpr Ns kNever = std::numeric_limits<Ns>::min();
  struct Latest {
    Ns place = kNever;
    Ns end = kNever;
    ThreadId thread{};
  };
  Table<StreamId, Latest> in_stream(trace.streams.size());
  Table<ContextId, Latest> legacy(trace.contexts.size());
  Table<ContextId, Latest> blocking(trace.contexts.size());
  Table<CallId, Ns> places(trace.calls.size(), kNever);
  Table<StreamId, std::vector<std::size_t>> unplaced(trace.streams.size());
  std::vector<Entry> entries;
  entries.reserve(trace.calls.size());

  for (const OpId id : ops) {
    const Operation& op = trace.ops[id];
    const Stream& stream = trace.streams[op.stream];
    Latest& before = in_stream[op.stream];
    if (!op.call || !chosen[op.call]) {
      const bool queued = before.end != kNever && op.start - before.end < kQueuedGap;
      const Ns guess = op.call ? trace.calls[op.call].start : op.start;
      before = {std::max(before.place, queued && !op.call ? kNever : guess), op.end, before.thread};
      unplaced[op.stream].push_back(entries.size());
      entries.push_back({.place = before.place, .op = id});
      continue;
    }
    const Call& call = trace.calls[op.call];
    Ns& own = places[op.call];
    if (own == kNever) {
      own = call.start;
      const auto follow = [&](const Latest& other) {
        if (other.thread != call.thread && other.place < call.end - 1)
          own = std::max(own, other.place + 1);
      };
      follow(before);
      if (stream.kind == StreamKind::kLegacy) follow(blocking[stream.context]);
      if (joins_legacy_stream(stream.kind)) follow(legacy[stream.context]);
    }
    for (const std::size_t index : unplaced[op.stream]) {
      entries[index].place = std::min(entries[index].place, own - 1);
    }
    unplaced[op.stream].clear();
    before = {own, op.end, call.thread};
    if (stream.kind == StreamKind::kLegacy) legacy[stream.context] = before;
    if (joins_legacy_stream(stream.kind) && own > blocking[stream.context].place) {
      blocking[stream.context] = before;
    }
  }

  place_after_lock_holders(trace, places);
  Table<ThreadId, Ns> on_thread(trace.threads.size(), kNever);
  for (const CallId id : trace.calls.ids()) {
    if (!chosen[id]) continue;
    Ns& last = on_thread[trace.calls[id].thread];
    last = std::max({last, places[id], trace.calls[id].start});
    entries.push_back({.place = last, .call = id});
  }
  sort_nearly_sorted(entries, [](const Entry& a, const Entry& b) {
    return std::pair(a.place, !a.call) < std::pair(b.place, !b.call);
  });
  return entries;
}

Step step_of(const Call& call, LabelId label, const Window& window) {
  Step step{.start = window.local(call.start),
            .end = window.local(call.end),
            .call = label,
            .thread = call.thread,
            .context = call.context};
  const bool polled = call.outcome == Outcome::kDone && call.repeats >= kPollingRepeats;
  if (is_query(call.kind) && !polled) {
    // It waited for nothing, and the time between its queries is the program's own.
    if (call.repeats > 1) step.start = step.end;
  } else if (call.outcome == Outcome::kDone) {
    step.kind = call.kind;
    step.stream = call.stream;
  }
  return step;
}

class Layout {
 public:
  Layout(const Trace& trace, const Window& window)
      : trace_(trace),
        window_(window),
        program_{.trace = &trace, .length = window.length()},
        last_(trace.threads.size()),
        step_of_call_(trace.calls.size()) {}

  Program run() && {
    std::vector<OpId> ops;
    ops.reserve(trace_.ops.size());
    for (const OpId id : trace_.ops.ids()) {
      if (window_.holds(trace_, trace_.ops[id])) ops.push_back(id);
    }
    const std::vector<Entry> entries = place(trace_, ops, choose_calls(trace_, window_));
    program_.steps.reserve(entries.size() + 2);
    Table<OpId, StepId> step_of_op(trace_.ops.size());
    if (window_.thread) add({.thread = window_.thread});
    for (const Entry& entry : entries) {
      if (entry.call) {
        add_call(entry.call);
      } else {
        const Operation& op = trace_.ops[entry.op];
        // Earlier work counts as issued when the window opens.
        const Ns issued = window_.local(op.call ? entry.place : op.start);
        step_of_op[entry.op] = add({.start = issued,
                                    .end = issued,
                                    .context = trace_.streams[op.stream].context,
                                    .stream = op.stream});
      }
    }
    if (window_.thread) {
      const Ns end = window_.local(window_.spans.back().last_issue);
      program_.range_end = add({.start = end, .end = end, .thread = window_.thread});
    }
    for (const OpId id : ops) {
      if (!step_of_op[id]) step_of_op[id] = step_of_call_[trace_.ops[id].call];
    }
    add_work(ops, step_of_op);
    return std::move(program_);
  }

 private:
  StepId add(Step step) {
    if (step.thread) {
      step.previous = std::exchange(last_[step.thread], StepId(program_.steps.size()));
      // An enclosing call gives way to the one inside it.
      if (step.previous) {
        Step& before = program_.steps[step.previous];
        step.start = std::max(step.start, before.start);
        step.end = std::max(step.end, step.start);
        before.end = std::min(before.end, step.start);
      }
    }
    return program_.steps.add(step);
  }

  void add_call(CallId id) {
    const Call& call = trace_.calls[id];
    LabelId& label = labels_[std::uint64_t{call.site.value} << 32 | call.name.value];
    if (!label) label = program_.labels.add({call.name, call.site});
    Step step = step_of(call, label, window_);
    if (call.record) step.other = step_of_call_[call.record];
    step_of_call_[id] = add(step);
  }

  void add_work(const std::vector<OpId>& ops, const Table<OpId, StepId>& step_of_op) {
    for (const OpId id : ops) ++program_.steps[step_of_op[id]].work_count;
    std::size_t next = 0;
    for (Step& step : program_.steps) {
      step.first_work = WorkId(next);
      next += std::exchange(step.work_count, 0);
    }
    program_.work = Table<WorkId, Work>(ops.size());
    program_.work_by_start.reserve(ops.size());
    const Table<OpId, bool> first = first_launches();
    for (const OpId id : ops) {
      const Operation& op = trace_.ops[id];
      Step& step = program_.steps[step_of_op[id]];
      const WorkId work(step.first_work.value + step.work_count++);
      program_.work[work] = {.start = window_.local(op.start),
                             .end = window_.local(op.end),
                             .op = id,
                             .step = step_of_op[id],
                             .first_launch = first[id]};
      program_.work_by_start.push_back(work);
    }
  }

  // Over the whole trace, since a kernel may have been loaded before the window.
  Table<OpId, bool> first_launches() const {
    Table<OpId, bool> first(trace_.ops.size());
    Table<ShapeId, ContextId> last_seen_in(trace_.shapes.size());
    std::set<std::pair<ContextId, NameId>> loaded;
    for (const OpId id : trace_.ops.ids()) {
      const Operation& op = trace_.ops[id];
      const ContextId context = trace_.streams[op.stream].context;
      if (!op.shape || std::exchange(last_seen_in[op.shape], context) == context) continue;
      first[id] = loaded.emplace(context, trace_.shapes[op.shape].name).second;
    }
    return first;
  }

  const Trace& trace_;
  const Window& window_;
  Program program_;
  Table<ThreadId, StepId> last_;
  Table<CallId, StepId> step_of_call_;
  std::unordered_map<std::uint64_t, LabelId> labels_;
};

}  // namespace

void Program::add_overheads(StepId id, const Overheads& more) {
  if (more.recorder == 0 && more.loading == 0) return;
  steps[id].has_overheads = true;
  Overheads& all = overheads_by_step[id.value];
  all = {all.recorder + more.recorder, all.loading + more.loading};
}

Program lay_out(const Trace& trace, const Window& window) {
  if (std::ranges::none_of(trace.ops,
                           [](const Operation& op) { return static_cast<bool>(op.call); })) {
    throw Error(
        "the trace has GPU work but none of the calls that issued it, so its waits cannot be "
        "explained",
        "record it again with CUDA API tracing on; without --why-serialized you get its overlap "
        "figures");
  }
  return Layout(trace, window).run();
}

}  // namespace streamcheck

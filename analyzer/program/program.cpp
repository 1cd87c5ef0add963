#include "analyzer/program/program.h"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>
#include <unordered_map>

#include "base/containers.h"
#include "base/error.h"
#include "trace/cuda/cuda_api.h"

namespace streamcheck {
namespace {

// A call before its place is known.
struct Entry {
  Ns place = 0;
  CallId call{};
  OpId op{};  // if it has no call
};

bool orders_work(const Call& recorded) { return recorded.stream || is_sync(recorded.kind); }

// The calls to replay. One made inside another is the driver's doing and is left out, unless it
// orders work.
Table<CallId, bool> choose_calls(const Trace& trace, const Window& window) {
  Table<CallId, bool> chosen(trace.calls.size());
  Table<ThreadId, Ns> busy_until(trace.threads.size(), std::numeric_limits<Ns>::min());
  for (const CallId id : trace.calls.ids()) {
    const Call& recorded = trace.calls[id];
    if (!window.holds(recorded.start) || !window.holds(trace.threads[recorded.thread].process))
      continue;
    if (recorded.end <= busy_until[recorded.thread] &&
        recorded.start < busy_until[recorded.thread] && !orders_work(recorded)) {
      continue;
    }
    chosen[id] = true;
    busy_until[recorded.thread] = recorded.end;
  }
  return chosen;
}

// An allocation can wait through several frees of another thread. It comes after the last of them.
void place_after_lock_holders(const Trace& trace, const Calibration& calibration,
                              Table<CallId, Ns>& places) {
  constexpr std::size_t kMostWaiting = 16;  // keeps this linear
  std::vector<CallId> waiting;
  for (const CallId id : trace.calls.ids()) {
    const Call& recorded = trace.calls[id];
    if (recorded.end - recorded.start < calibration.lock_holding_call) continue;
    std::erase_if(waiting, [&](CallId other) { return trace.calls[other].end <= recorded.start; });
    if (recorded.kind == CallKind::kFree || recorded.kind == CallKind::kUnpin) {
      for (const CallId other : waiting) {
        const Call& held = trace.calls[other];
        if (held.thread != recorded.thread &&
            trace.threads[held.thread].process == trace.threads[recorded.thread].process &&
            recorded.end <= held.end)
          places[other] = recorded.start + 1;
      }
    } else if ((recorded.kind == CallKind::kAlloc || recorded.kind == CallKind::kPin) &&
               waiting.size() < kMostWaiting) {
      waiting.push_back(id);
    }
  }
}

// Calls are placed by their start. But of two threads' overlapping calls either can reach the
// driver first, and the order on the GPU tells which: a call may move as far as its own end.
std::vector<Entry> place(const Trace& trace, const Calibration& calibration,
                         const std::vector<OpId>& ops, const Table<CallId, bool>& chosen) {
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
      const bool queued = before.end != kNever && op.start - before.end < calibration.queued_gap;
      const Ns guess = op.call ? trace.calls[op.call].start : op.start;
      before = {std::max(before.place, queued && !op.call ? kNever : guess), op.end, before.thread};
      unplaced[op.stream].push_back(entries.size());
      entries.push_back({.place = before.place, .op = id});
      continue;
    }
    const Call& recorded = trace.calls[op.call];
    Ns& own = places[op.call];
    if (own == kNever) {
      own = recorded.start;
      const auto follow = [&](const Latest& other) {
        if (other.thread != recorded.thread && other.place < recorded.end - 1)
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
    before = {own, op.end, recorded.thread};
    if (stream.kind == StreamKind::kLegacy) legacy[stream.context] = before;
    if (joins_legacy_stream(stream.kind) && own > blocking[stream.context].place) {
      blocking[stream.context] = before;
    }
  }

  place_after_lock_holders(trace, calibration, places);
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

HostCall host_call_of(const Call& recorded, LabelId label, bool issues_work, const Window& window,
                      const Calibration& calibration) {
  HostCall call{.start = window.local(recorded.start),
                .end = window.local(recorded.end),
                .label = label,
                .thread = recorded.thread,
                .context = recorded.context};
  call.captured = recorded.outcome == Outcome::kCaptured;
  call.sampled = recorded.sampled;
  call.unknown_event = recorded.kind == CallKind::kStreamWait && !recorded.event_known;
  // A thread that only watches, like NCCL's watchdog, has no work that its queries could delay.
  const bool polled = issues_work && recorded.outcome == Outcome::kDone &&
                      recorded.repeats >= calibration.polling_queries;
  call.sparse_polls =
      polled && (recorded.end - recorded.start) / recorded.repeats > calibration.framework_dispatch;
  if (is_query(recorded.kind) && !polled) {
    // It waited for nothing, and the time between its queries is the program's own.
    if (recorded.repeats > 1) call.start = call.end;
  } else if (recorded.outcome == Outcome::kDone) {
    call.kind = recorded.kind;
    call.stream = recorded.stream;
  }
  return call;
}

class Layout {
 public:
  Layout(const Trace& trace, const Window& window, const Calibration& calibration)
      : trace_(trace),
        window_(window),
        program_{.trace = &trace, .calibration = calibration, .length = window.length()},
        last_(trace.threads.size()),
        issues_work_(trace.threads.size()),
        id_of_(trace.calls.size()) {}

  Program run() && {
    std::vector<OpId> ops;
    ops.reserve(trace_.ops.size());
    for (const OpId id : trace_.ops.ids()) {
      const Operation& op = trace_.ops[id];
      if (window_.holds(trace_, op)) ops.push_back(id);
      if (op.call) issues_work_[trace_.calls[op.call].thread] = true;
    }
    const std::vector<Entry> entries =
        place(trace_, program_.calibration, ops, choose_calls(trace_, window_));
    program_.calls.reserve(entries.size() + 2);
    Table<OpId, HostCallId> call_of_op(trace_.ops.size());
    const Window::Marks& marks = window_.marks;
    if (marks.thread) add({.thread = marks.thread});
    for (const Entry& entry : entries) {
      if (entry.call) {
        add_call(entry.call);
      } else {
        const Operation& op = trace_.ops[entry.op];
        // Earlier work counts as issued when the window opens.
        const Ns issued = window_.local(op.call ? entry.place : op.start);
        call_of_op[entry.op] = add({.start = issued,
                                    .end = issued,
                                    .context = trace_.streams[op.stream].context,
                                    .stream = op.stream});
      }
    }
    if (marks.thread)
      program_.range_end = add({.start = marks.end, .end = marks.end, .thread = marks.thread});
    for (const OpId id : ops) {
      if (!call_of_op[id]) call_of_op[id] = id_of_[trace_.ops[id].call];
    }
    add_work(ops, call_of_op);
    add_intervals();
    if (window_.folded) add_weights();
    return std::move(program_);
  }

 private:
  HostCallId add(HostCall call) {
    if (call.thread) {
      call.previous = std::exchange(last_[call.thread], HostCallId(program_.calls.size()));
      // An enclosing call gives way to the one inside it.
      if (call.previous) {
        HostCall& before = program_.calls[call.previous];
        call.start = std::max(call.start, before.start);
        call.end = std::max(call.end, call.start);
        before.end = std::min(before.end, call.start);
      }
    }
    return program_.calls.add(call);
  }

  void add_call(CallId id) {
    const Call& recorded = trace_.calls[id];
    LabelId& label = labels_[std::uint64_t{recorded.stack.value} << 32 | recorded.name.value];
    if (!label)
      label = program_.labels.add({recorded.name, trace_.site_of(recorded), recorded.stack});
    HostCall call =
        host_call_of(recorded, label, issues_work_[recorded.thread], window_, program_.calibration);
    if (recorded.record) call.other = id_of_[recorded.record];
    id_of_[id] = add(call);
    if (trace_.evidence.addresses && call.kind != recorded.kind && is_query(recorded.kind) &&
        recorded.outcome == Outcome::kDone)
      program_.finished_queries.add(id_of_[id], recorded.stream);
  }

  void add_work(const std::vector<OpId>& ops, const Table<OpId, HostCallId>& call_of_op) {
    for (const OpId id : ops) ++program_.calls[call_of_op[id]].work_count;
    std::size_t next = 0;
    for (HostCall& call : program_.calls) {
      call.first_work = WorkId(next);
      next += std::exchange(call.work_count, 0);
    }
    program_.work = Table<WorkId, Work>(ops.size());
    program_.work_by_start.reserve(ops.size());
    const Table<OpId, bool> first = first_launches();
    for (const OpId id : ops) {
      const Operation& op = trace_.ops[id];
      HostCall& call = program_.calls[call_of_op[id]];
      const WorkId work(call.first_work.value + call.work_count++);
      program_.work[work] = {.start = window_.local(op.start),
                             .end = window_.local(op.end),
                             .op = id,
                             .call = call_of_op[id],
                             .first_launch = first[id]};
      program_.work_by_start.push_back(work);
    }
  }

  void add_weights() {
    program_.folded = {.spans = window_.spans, .folded = true};
    HostCallId first(0);
    for (const Fold::Piece& piece : trace_.fold.pieces) {
      const Ns start = window_.local(piece.start);
      while (first.value < program_.calls.size() && program_.calls[first].start < start)
        ++first.value;
      if (!program_.weights.empty() && program_.weights.back().first == first)
        program_.weights.pop_back();
      program_.weights.emplace_back(first, piece.weight);
    }
  }

  void add_intervals() {
    const auto keep = [&](auto interval, auto& kept) {
      interval.start = window_.local(interval.start);
      interval.end = window_.local(interval.end);
      if (interval.end > interval.start) kept.push_back(interval);
    };
    for (const Migration& migration : trace_.migrations) {
      if (window_.holds(migration.process)) keep(migration, program_.migrations);
    }
    for (const std::vector<Sample>& samples : trace_.profile.samples) {
      std::vector<Sample> kept;
      for (Sample sample : samples) {
        if (!window_.holds(sample.start)) sample.weight = 0;
        sample.start = window_.local(sample.start);
        sample.end = window_.local(sample.end);
        if (sample.end > sample.start || sample.weight > 0) kept.push_back(sample);
      }
      program_.samples.add(std::move(kept));
    }
  }

  // Over the whole trace, since a kernel may have been loaded before the window.
  Table<OpId, bool> first_launches() const {
    Table<OpId, bool> first(trace_.ops.size());
    // A framework's profiler begins in mid-run, after steps that it does not record.
    if (window_.marks.thread && !window_.marks.asked_for && !trace_.evidence.driver_overheads)
      return first;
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
  Table<ThreadId, HostCallId> last_;
  Table<ThreadId, bool> issues_work_;
  Table<CallId, HostCallId> id_of_;
  std::unordered_map<std::uint64_t, LabelId> labels_;
};

}  // namespace

void Program::add_overheads(HostCallId id, const Overheads& more) {
  if (more.recorder == 0 && more.loading == 0) return;
  calls[id].has_overheads = true;
  Overheads& all = overheads_by_call[id.value];
  all = {all.recorder + more.recorder, all.loading + more.loading};
}

bool is_strided(const Trace& trace, const Operation& copy) {
  if (copy.kind != OpKind::kCopy || !copy.call) return false;
  const std::string& name = trace.names[trace.calls[copy.call].name];
  return name.find("2D") != std::string::npos || name.find("3D") != std::string::npos;
}

Program lay_out(const Trace& trace, const Window& window, const Calibration& calibration) {
  if (std::ranges::none_of(trace.ops,
                           [](const Operation& op) { return static_cast<bool>(op.call); })) {
    throw Error(
        "the trace has GPU work but none of the calls that issued it, so its waits cannot be "
        "explained",
        "record it again with CUDA API tracing on; without --why-serialized you get its overlap "
        "figures");
  }
  return Layout(trace, window, calibration).run();
}

}  // namespace streamcheck

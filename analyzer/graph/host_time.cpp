#include "analyzer/graph/host_time.h"

#include <algorithm>
#include <list>
#include <optional>

#include "analyzer/graph/work_index.h"
#include "analyzer/intervals.h"
#include "trace/cuda_api.h"

namespace streamcheck {
namespace {

// A trace does not show joins, queues or condition variables. It shows a thread falling silent, and
// waking soon after another one has stopped: within this share of its silence.
constexpr Ns kWakeShare = 4;
// Waking a thread takes some 50 us, so a shorter silence was no wait.
constexpr Ns kShortestSilence = 100 * kMicrosecond;
// How many of the most recently active threads are looked at, which keeps this linear.
constexpr std::size_t kThreadsConsidered = 64;

class Handoffs {
 public:
  explicit Handoffs(Program& program)
      : program_(program),
        next_start_(program.steps.size(), program.length + 1),
        drives_gpu_(program.trace->threads.size()),
        recent_(program.trace->processes.size()),
        place_(program.trace->threads.size()),
        stream_end_(program.trace->streams.size(), -kQueuedGap) {
    for (const Step& step : program.steps) {
      if (step.previous) next_start_[step.previous] = step.start;
      if (step.thread && (step.work_count > 0 || !step.call)) drives_gpu_[step.thread] = true;
    }
  }

  void visit(StepId id) {
    Step& step = program_.steps[id];
    const Trace& trace = *program_.trace;
    const ProcessId process =
        step.thread ? trace.threads[step.thread].process : trace.contexts[step.context].process;
    std::list<StepId>& recent = recent_[process];
    const bool queued = !step.thread && step.start - stream_end_[step.stream] < kQueuedGap;
    for (const WorkId work : step.work()) stream_end_[step.stream] = program_.work[work].end;
    if (queued || (!step.thread && follows_other_work(step))) return;

    step.gap = step.start - (step.previous ? program_.steps[step.previous].end : 0);
    const std::vector<StepId> awaited =
        step.previous ? stopped_during_gap(step, recent) : latest_before(step, recent);
    if (!awaited.empty()) {
      step.gap = step.start - program_.steps[awaited.front()].end;
      step.handed_off = true;
      for (const StepId other : awaited) program_.handoffs.emplace_back(id, other);
    }
    // A thread that only watches, like NCCL's watchdog, wakes nobody.
    if (!step.thread || !drives_gpu_[step.thread]) return;
    if (step.previous) {
      recent.splice(recent.begin(), recent, place_[step.thread]);
      recent.front() = id;
    } else {
      recent.push_front(id);
      place_[step.thread] = recent.begin();
    }
  }

 private:
  // Work without a call that starts just as other work ends was waiting for that. To take it as
  // issued at that moment would pin it there, and hide what any fix gains.
  bool follows_other_work(const Step& step) {
    if (step.work_count != 1 || program_.op(step.first_work).call) return false;
    if (!ends_) ends_.emplace(program_, &Work::end, [](WorkId) { return true; });
    const WorkId other = ends_->last_before(step.start);
    if (!other || other >= step.first_work || step.start - ends_->time(other) >= kQueuedGap)
      return false;
    program_.work[step.first_work].after = other;
    program_.work[step.first_work].after_reason = Reason::kInferredOrder;
    return true;
  }

  // A thread's first call happens some time after whatever came before it.
  std::vector<StepId> latest_before(const Step& step, const std::list<StepId>& recent) const {
    StepId latest;
    for (StepId other : recent | std::views::take(kThreadsConsidered)) {
      if (program_.steps[other].end > step.start) other = program_.steps[other].previous;
      if (!other || program_.steps[other].end > step.start) continue;
      if (!latest || program_.steps[other].end > program_.steps[latest].end) latest = other;
    }
    return latest ? std::vector{latest} : std::vector<StepId>();
  }

  // The latest first.
  std::vector<StepId> stopped_during_gap(const Step& step, const std::list<StepId>& recent) const {
    std::vector<StepId> stopped;
    if (step.gap < kShortestSilence) return stopped;
    const Ns silent_since = step.start - step.gap;
    for (const StepId id : recent | std::views::take(kThreadsConsidered)) {
      const Step& other = program_.steps[id];
      if (other.end <= silent_since || other.end > step.start) continue;
      const Ns lag = step.start - other.end;
      // One short call amid a silence is a coincidence; so is a pause in a thread that goes on.
      const bool busy = (other.previous && program_.steps[other.previous].end > silent_since) ||
                        2 * (other.end - other.start) > step.gap;
      if (busy && (next_start_[id] > program_.length || next_start_[id] - step.start > lag))
        stopped.push_back(id);
    }
    std::ranges::stable_sort(stopped, std::greater(),
                             [&](StepId id) { return program_.steps[id].end; });
    if (!stopped.empty() &&
        (step.start - program_.steps[stopped.front()].end) * kWakeShare > step.gap) {
      stopped.clear();
    }
    return stopped;
  }

  Program& program_;
  Table<StepId, Ns> next_start_;
  Table<ThreadId, bool> drives_gpu_;
  Table<ProcessId, std::list<StepId>> recent_;  // each thread's last step, the latest first
  Table<ThreadId, std::list<StepId>::iterator> place_;
  Table<StreamId, Ns> stream_end_;
  std::optional<WorkIndex> ends_;
};

void set_overheads_apart(Program& program, const Window& window) {
  const Trace& trace = *program.trace;
  Table<ThreadId, IntervalSet> recorder(trace.threads.size());
  Table<ThreadId, IntervalSet> either(trace.threads.size());
  for (const Overhead& overhead : trace.overheads) {
    if (overhead.kind == OverheadKind::kUnknown || overhead.kind == OverheadKind::kQueueFull)
      continue;
    const Ns start = window.local(overhead.start);
    const Ns end = window.local(overhead.end);
    either[overhead.thread].add(start, end);
    if (overhead.kind == OverheadKind::kRecorder) recorder[overhead.thread].add(start, end);
  }
  for (const StepId id : program.steps.ids()) {
    Step& step = program.steps[id];
    if (!step.thread || either[step.thread].total() == 0) continue;
    // Overhead after the work has started, or within a wait, held nothing up.
    Ns until = step.work_count > 0
                   ? std::clamp(program.work[step.first_work].start, step.start, step.end)
                   : step.end;
    if (is_sync(step.kind) || is_query(step.kind)) until = step.start;
    const Ns since = step.start - step.gap;
    const Ns all = either[step.thread].within(since, until);
    if (all == 0) continue;
    const Ns in_gap = either[step.thread].within(since, step.start);
    const Ns recording = recorder[step.thread].within(since, until);
    program.add_overheads(id, {.recorder = recording, .loading = all - recording});
    step.gap -= in_gap;
    step.start += all - in_gap;
  }
}

}  // namespace

void divide_host_time(Program& program, const Window& window) {
  Handoffs handoffs(program);
  for (const StepId id : program.steps.ids()) handoffs.visit(id);
  set_overheads_apart(program, window);
}

}  // namespace streamcheck

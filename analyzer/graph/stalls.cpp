#include "analyzer/graph/stalls.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "trace/cuda_api.h"

namespace streamcheck {
namespace {

// Queues hold about a thousand launches, fewer with large arguments or events between them.
constexpr std::size_t kShallowestQueue = 200;
// A call this much longer than its kind's usual did not just jitter.
constexpr Ns kSlowCall = 50 * kMicrosecond;
// A call that another thread held up returns within this of that thread's call.
constexpr Ns kWakeUp = 100 * kMicrosecond;
// Or within a tenth of its own length, since it has its own work to do then.
constexpr Ns kOwnShare = 10;
// How many of the latest long calls could be the one that held it, which keeps this linear.
constexpr std::size_t kHoldersConsidered = 16;

// Such a call keeps a driver lock, at times for as long as it waits. A sync does not.
bool holds_driver_lock(const Step& step) {
  return step.call && !is_sync(step.kind) && !is_query(step.kind) &&
         step.stall != Reason::kOtherThread;
}

void stall(Step& step, Wait wait, Reason reason, Ns until) {
  step.wait = wait;
  step.stall = reason;
  step.head = 0;
  step.tail = step.end - until;
}

class Stalls {
 public:
  Stalls(Program& program, const TypicalCosts& typical, const WorkIndex& ends)
      : program_(program),
        typical_(typical),
        ends_(ends),
        staged_(program, &Work::start,
                [&](WorkId id) {
                  return program.op(id).direction == Direction::kUpload &&
                         program.op(id).host_memory == MemoryKind::kPageable;
                }),
        queues_(program.trace->streams.size()) {}

  void visit(StepId id) {
    Step& step = program_.steps[id];
    const std::size_t queued = step.stream ? advance_queue(step) : 0;
    const Ns length = step.end - step.start;
    if (step.call && step.wait == Wait::kNothing && step.stall == Reason::kNone) {
      const Ns usual = typical_.of(step.kind);
      // A full queue paces launches at the kernels' rate, which may be only a little slower.
      const bool found =
          (queued >= kShallowestQueue && length > 2 * usual && waits_for_queue(step)) ||
          (length > usual + kSlowCall && (waits_for_staging(step) || waits_for_other_thread(step)));
      if (!found && length > usual + kSlowCall) set_loading_apart(id, usual);
    }
    if (length > kSlowCall && holds_driver_lock(step)) {
      holders_.push_front(id);
      if (holders_.size() > kHoldersConsidered) holders_.pop_back();
    }
  }

 private:
  struct Queue {
    std::deque<WorkId> outstanding;
    WorkId last_ended;
  };

  // How much of the stream's work had not ended when the step returned.
  std::size_t advance_queue(const Step& step) {
    Queue& queue = queues_[step.stream];
    while (!queue.outstanding.empty() && program_.work[queue.outstanding.front()].end <= step.end) {
      queue.last_ended = queue.outstanding.front();
      queue.outstanding.pop_front();
    }
    const std::size_t before = queue.outstanding.size();
    if (step.work_count > 0)
      queue.outstanding.emplace_back(step.first_work.value + step.work_count - 1);
    return before;
  }

  // Room appears when work ends: the stream's own, or that of a stream that shares its queue.
  bool waits_for_queue(Step& step) const {
    for (const WorkId ended : {queues_[step.stream].last_ended, ends_.last_before(step.end)}) {
      if (!ended || ended >= step.first_work || program_.work[ended].end <= step.start) continue;
      step.awaited = ended;
      stall(step, Wait::kWorkEnd, Reason::kQueueFull, program_.work[ended].end);
      return true;
    }
    return false;
  }

  // A small pageable upload blocks once earlier ones, of any stream, have filled the staging space.
  bool waits_for_staging(Step& step) const {
    const Operation* copy = program_.sole_op(step);
    if (copy == nullptr || copy->direction != Direction::kUpload ||
        copy->host_memory != MemoryKind::kPageable) {
      return false;
    }
    for (const WorkId earlier :
         staged_.between(step.start + kSlowCall, step.end) | std::views::reverse) {
      if (earlier >= step.first_work) continue;
      step.awaited = earlier;
      stall(step, Wait::kWorkStart, Reason::kPageable, staged_.time(earlier));
      return true;
    }
    return false;
  }

  bool waits_for_other_thread(Step& step) const {
    if (step.kind == CallKind::kStreamWait) return false;  // `other` is its event's record
    const Trace& trace = *program_.trace;
    for (const StepId id : holders_) {
      const Step& holder = program_.steps[id];
      if (holder.thread == step.thread ||
          trace.threads[holder.thread].process != trace.threads[step.thread].process) {
        continue;
      }
      const Ns after = step.end - holder.end;
      if (after < -kWakeUp / 2 ||
          after > std::max(kWakeUp + typical_.of(step.kind), (step.end - step.start) / kOwnShare) ||
          holder.end - step.start < kSlowCall)
        continue;
      step.other = id;
      stall(step, Wait::kOtherCall, Reason::kOtherThread, std::min(holder.end, step.end));
      return true;
    }
    return false;
  }

  // Without the driver's own records, a first launch that is slow was loading its kernel.
  void set_loading_apart(StepId id, Ns usual) const {
    Step& step = program_.steps[id];
    if (program_.trace->evidence.driver_overheads || step.kind != CallKind::kLaunch ||
        step.work_count == 0 || !program_.work[step.first_work].first_launch ||
        step.head <= usual) {
      return;
    }
    const Ns loading = step.head - usual;
    program_.add_overheads(id, {.loading = loading});
    step.start += loading;
    step.head = usual;
  }

  Program& program_;
  const TypicalCosts& typical_;
  const WorkIndex& ends_;
  WorkIndex staged_;
  Table<StreamId, Queue> queues_;
  std::deque<StepId> holders_;  // the latest first
};

}  // namespace

void infer_stalls(Program& program, const TypicalCosts& typical, const WorkIndex& ends) {
  Stalls stalls(program, typical, ends);
  for (const StepId id : program.steps.ids()) stalls.visit(id);
}

}  // namespace streamcheck

#include "analyzer/graph/host_waits.h"

#include <algorithm>

#include "trace/cuda_api.h"

namespace streamcheck {
namespace {

// The host's and the GPU's clocks disagree by a few microseconds, and some traces round to one.
constexpr Ns kClockSlack = 10 * kMicrosecond;
// What a call spends before it waits, where that cannot be measured.
constexpr Ns kUsualHead = 5 * kMicrosecond;
// A kernel this long cannot end before its launch returns by chance.
constexpr Ns kLongKernel = 50 * kMicrosecond;
// A launch that waited for a whole device takes at least this.
constexpr Ns kShortestStall = 50 * kMicrosecond;

bool launches_block(const Program& program, ProcessId process) {
  const Trace& trace = *program.trace;
  if (trace.evidence.environment)
    return trace.processes[process].setting("CUDA_LAUNCH_BLOCKING") == "1";
  Int launches = 0;
  Int long_ones = 0;
  for (const Step& step : program.steps) {
    if (step.kind != CallKind::kLaunch || step.work_count != 1 ||
        trace.threads[step.thread].process != process) {
      continue;
    }
    const Work& kernel = program.work[step.first_work];
    if (kernel.end > step.end + kClockSlack) return false;
    ++launches;
    if (kernel.length() > kLongKernel) ++long_ones;
    if (kernel.end > step.end && kernel.length() <= kLongKernel) --launches;
  }
  // Short kernels alone prove it only in numbers.
  constexpr Int kManyLaunches = 100;
  return long_ones >= 2 ||
         (launches >= kManyLaunches && launches * 10 >= std::ssize(program.work) * 9);
}

void wait_for(Step& step, Wait wait, Reason stall) {
  step.wait = wait;
  step.stall = stall;
}

void assume_copy_waits(Step& step, const Operation& copy) {
  const bool blocking_call =
      step.kind == CallKind::kCopy &&
      (copy.direction == Direction::kUpload || copy.direction == Direction::kDownload);
  if (!blocking_call && !needs_staging(copy)) return;
  // A pageable upload returns once its last piece is staged, which is before the copy ends.
  const bool staged =
      copy.host_memory == MemoryKind::kPageable && copy.direction == Direction::kUpload;
  wait_for(step, staged ? Wait::kWorkStart : Wait::kOwnWork,
           blocking_call ? Reason::kBlockingCopy : Reason::kPageable);
  if (staged) step.awaited = step.first_work;
}

// Keeps the size of each context's local memory pool, to tell which launch grew it.
class LocalPools {
 public:
  explicit LocalPools(const Program& program) : grew_(program.trace->ops.size()) {
    const Trace& trace = *program.trace;
    Table<ContextId, Int> size(trace.contexts.size());
    for (const OpId id : trace.ops.ids()) {
      const Operation& op = trace.ops[id];
      if (!op.shape) continue;
      // Not "more than": the 32-bit field wraps.
      const Int now = trace.shapes[op.shape].local_pool_bytes;
      const Int before = std::exchange(size[trace.streams[op.stream].context], now);
      grew_[id] = before != 0 && now != 0 && now != before;
    }
  }
  bool grew_for(OpId op) const { return grew_[op]; }

 private:
  Table<OpId, bool> grew_;
};

// For a sync whose target the trace does not give: the work whose end it returned at.
void wait_by_timing(Step& step, const WorkIndex& ends) {
  step.awaited = ends.last_before(step.end);
  const bool found =
      step.awaited && ends.time(step.awaited) > step.start && step.awaited < step.first_work;
  step.wait = found ? Wait::kWorkEnd : Wait::kNothing;
  step.head = found ? 0 : step.end - step.start;
  step.tail = found ? step.end - ends.time(step.awaited) : 0;
}

}  // namespace

void assume_waits(Program& program) {
  const Trace& trace = *program.trace;
  Table<ProcessId, bool> blocking_launches;
  for (const ProcessId process : trace.processes.ids())
    blocking_launches.add(launches_block(program, process));
  const LocalPools pools(program);
  Table<ThreadId, StreamId> last_stream(trace.threads.size());

  for (Step& step : program.steps) {
    if (!step.call) continue;
    // Exports do not say which stream these went to. The thread's last is nearly always it.
    if (!step.stream &&
        (step.kind == CallKind::kHostFunction || step.kind == CallKind::kStreamSync)) {
      step.stream = last_stream[step.thread];
    }
    if (step.work_count > 0) last_stream[step.thread] = step.stream;

    switch (step.kind) {
      case CallKind::kDeviceSync: wait_for(step, Wait::kDevice, Reason::kSync); break;
      case CallKind::kStreamSync:
      case CallKind::kStreamQuery:
        wait_for(step, step.stream ? Wait::kStream : Wait::kNothing, Reason::kSync);
        break;
      case CallKind::kEventSync:
      case CallKind::kEventQuery:
        wait_for(step, step.other ? Wait::kEvent : Wait::kNothing, Reason::kSync);
        break;
      case CallKind::kFree:
      case CallKind::kUnpin: wait_for(step, Wait::kDevice, Reason::kFree); break;
      case CallKind::kCopy:
      case CallKind::kCopyAsync:
        if (step.work_count > 0) assume_copy_waits(step, program.op(step.first_work));
        break;
      case CallKind::kLaunch:
        if (step.work_count == 0) break;
        if (blocking_launches[trace.threads[step.thread].process]) {
          wait_for(step, Wait::kOwnWork, Reason::kLaunchBlocking);
        } else if (pools.grew_for(program.work[step.first_work].op) &&
                   step.end - step.start > kShortestStall) {
          wait_for(step, Wait::kDevice, Reason::kStackGrowth);
        }
        break;
      default: break;
    }
    step.head = step.wait == Wait::kNothing ? step.end - step.start : 0;
  }
}

void confirm_waits(Program& program, const Observed& observed,
                   const Table<WorkId, Crowding>& crowding, const WorkIndex& ends) {
  for (const StepId id : program.steps.ids()) {
    Step& step = program.steps[id];
    const Ns length = step.end - step.start;
    const Ns awaited = step.wait != Wait::kNothing ? observed.steps.get(id).met : 0;
    // A free that took no time was of null.
    const bool contradicted =
        awaited > step.end + kClockSlack || (step.stall == Reason::kFree && length < kMicrosecond);
    if (step.stall == Reason::kSync && (contradicted || step.wait == Wait::kNothing)) {
      wait_by_timing(step, ends);
      continue;
    }
    if (contradicted) wait_for(step, Wait::kNothing, Reason::kNone);

    const Ns work_start = step.work_count > 0 ? program.work[step.first_work].start : step.end;
    if (step.wait == Wait::kNothing) {
      // Work that starts well before its call returns was issued in the middle of it.
      step.head =
          work_start < step.end - kClockSlack ? std::max<Ns>(0, work_start - step.start) : length;
      step.tail = length - step.head;
      continue;
    }
    if (step.waits_after_issue()) {
      // Its preparation shows only if nothing else held the work back until just before it began.
      const Ns held = std::max(observed.dependencies_met.get(step.first_work),
                               crowding[step.first_work].until(program, step.first_work));
      const bool shown = held <= step.start || work_start - held > kQueuedGap;
      step.head = std::clamp(shown ? work_start - step.start : kUsualHead, Ns{0}, length);
    }
    step.tail = std::max<Ns>(0, step.end - std::max(awaited, step.start + step.head));
  }
}

}  // namespace streamcheck

#include "analyzer/model/passes.h"

#include <algorithm>

#include "trace/cuda/cuda_api.h"

namespace streamcheck {
namespace {

bool launches_block(const Program& program, ProcessId process) {
  const Trace& trace = *program.trace;
  if (trace.evidence.environment)
    return trace.processes[process].setting("CUDA_LAUNCH_BLOCKING") == "1";
  Int launches = 0;
  Int long_ones = 0;
  for (const HostCall& call : program.calls) {
    if (call.kind != CallKind::kLaunch || call.work_count != 1 ||
        trace.threads[call.thread].process != process) {
      continue;
    }
    const Work& kernel = program.work[call.first_work];
    if (kernel.end > call.end + program.calibration.clock_slack) return false;
    ++launches;
    if (kernel.length() > program.calibration.long_kernel) ++long_ones;
    if (kernel.end > call.end && kernel.length() <= program.calibration.long_kernel) --launches;
  }
  return long_ones >= 2 || (launches >= program.calibration.blocking_short_launches &&
                            launches * 10 >= std::ssize(program.work) * 9);
}

void wait_for(HostCall& call, Wait wait, Reason stall) {
  call.wait = wait;
  call.stall = stall;
}

void assume_copy_waits(const Program& program, HostCall& call, const Operation& copy) {
  if (copy.direction == Direction::kOnHost) {
    // The calling thread does the copying, once the stream has got there.
    return wait_for(call, Wait::kOwnWork, Reason::kBlockingCopy);
  }
  const bool blocking_call =
      call.kind == CallKind::kCopy &&
      (copy.direction == Direction::kUpload || copy.direction == Direction::kDownload);
  if (!blocking_call && !program.needs_staging(copy)) return;
  // A pageable upload returns once its last piece is staged, which is before the copy ends.
  const bool staged =
      copy.host_memory == MemoryKind::kPageable && copy.direction == Direction::kUpload;
  wait_for(call, staged ? Wait::kWorkStart : Wait::kOwnWork,
           blocking_call ? Reason::kBlockingCopy : Reason::kPageable);
  if (staged) call.awaited = call.first_work;
}

// cudaMemset waits if the memory is the host's or managed, which only its timing shows.
bool memset_blocked(const Program& program, const HostCall& call) {
  return call.work_count == 1 && program.api_name(call).find("Async") == std::string_view::npos &&
         call.end - call.start > program.calibration.slow_call &&
         program.work[call.first_work].end <= call.end &&
         call.end - program.work[call.first_work].end < program.calibration.release_delay;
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
void wait_by_timing(HostCall& call, const WorkIndex& ends) {
  call.awaited = ends.last_before(call.end);
  // Another thread may have fetched the result meanwhile.
  while (call.sampled && call.awaited && call.awaited >= call.first_work &&
         ends.time(call.awaited) > call.start)
    call.awaited = ends.last_before(ends.time(call.awaited) - 1);
  const bool found =
      call.awaited && ends.time(call.awaited) > call.start && call.awaited < call.first_work;
  call.wait = found ? Wait::kWorkEnd : Wait::kNothing;
  call.head = found ? 0 : call.end - call.start;
  call.tail = found ? call.end - ends.time(call.awaited) : 0;
}

}  // namespace

void assume_waits(Program& program) {
  const Trace& trace = *program.trace;
  Table<ProcessId, bool> blocking_launches;
  for (const ProcessId process : trace.processes.ids())
    blocking_launches.add(launches_block(program, process));
  const LocalPools pools(program);
  Table<ThreadId, StreamId> last_stream(trace.threads.size());

  for (HostCall& call : program.calls) {
    if (!call.label) continue;
    // Exports do not say which stream these went to. The thread's last is nearly always it.
    if (!call.stream &&
        (call.kind == CallKind::kHostFunction || call.kind == CallKind::kStreamSync)) {
      call.stream = last_stream[call.thread];
    }
    if (call.work_count > 0) last_stream[call.thread] = call.stream;

    switch (call.kind) {
      case CallKind::kDeviceSync: wait_for(call, Wait::kDevice, Reason::kSync); break;
      case CallKind::kStreamSync:
      case CallKind::kStreamQuery:
        wait_for(call, call.stream ? Wait::kStream : Wait::kNothing, Reason::kSync);
        break;
      case CallKind::kEventSync:
      case CallKind::kEventQuery:
        wait_for(call, call.other ? Wait::kEvent : Wait::kNothing, Reason::kSync);
        break;
      case CallKind::kFree:
      case CallKind::kUnpin: wait_for(call, Wait::kDevice, Reason::kFree); break;
      case CallKind::kCopy:
      case CallKind::kCopyAsync:
        if (call.work_count > 0) assume_copy_waits(program, call, program.op(call.first_work));
        break;
      case CallKind::kMemset:
        if (memset_blocked(program, call)) wait_for(call, Wait::kOwnWork, Reason::kBlockingCopy);
        break;
      case CallKind::kLaunch:
        if (call.work_count == 0) break;
        if (blocking_launches[trace.threads[call.thread].process]) {
          wait_for(call, Wait::kOwnWork, Reason::kLaunchBlocking);
        } else if (pools.grew_for(program.work[call.first_work].op) &&
                   call.end - call.start > program.calibration.stack_growth_stall) {
          wait_for(call, Wait::kDevice, Reason::kStackGrowth);
        }
        break;
      default: break;
    }
    call.head = call.wait == Wait::kNothing ? call.end - call.start : 0;
  }
}

void confirm_waits(Program& program, const Observed& observed,
                   const Table<WorkId, Crowding>& crowding, const WorkIndex& ends) {
  for (const HostCallId id : program.calls.ids()) {
    HostCall& call = program.calls[id];
    const Ns length = call.end - call.start;
    const Ns awaited = call.wait != Wait::kNothing ? observed.calls.get(id).met : 0;
    // A free that took no time was of null.
    const bool contradicted = awaited > call.end + program.calibration.clock_slack ||
                              (call.stall == Reason::kFree && length < kMicrosecond);
    if (call.stall == Reason::kSync && (contradicted || call.wait == Wait::kNothing)) {
      wait_by_timing(call, ends);
      continue;
    }
    if (contradicted) wait_for(call, Wait::kNothing, Reason::kNone);

    const Ns work_start = call.work_count > 0 ? program.work[call.first_work].start : call.end;
    if (call.wait == Wait::kNothing) {
      // Work that starts well before its call returns was issued in the middle of it.
      call.head = work_start < call.end - program.calibration.clock_slack
                      ? std::max<Ns>(0, work_start - call.start)
                      : length;
      call.tail = length - call.head;
      continue;
    }
    if (call.waits_after_issue()) {
      // Its preparation shows only if nothing else held the work back until just before it began.
      const Ns held = std::max(observed.dependencies_met.get(call.first_work),
                               crowding[call.first_work].until(program, call.first_work));
      const bool shown = held <= call.start || work_start - held > program.calibration.queued_gap;
      call.head = std::clamp(shown ? work_start - call.start : program.calibration.usual_head,
                             Ns{0}, length);
    }
    call.tail = std::max<Ns>(0, call.end - std::max(awaited, call.start + call.head));
  }
}

void find_unseen_waits(Program& program) {
  const Calibration& calibration = program.calibration;
  // A sync also gives a pool's free memory back, which can take as long.
  const bool has_pools =
      std::ranges::find(program.calls, CallKind::kPoolFree, &HostCall::kind) != program.calls.end();
  for (HostCall& call : program.calls) {
    if (call.stall == Reason::kSync) {
      call.waited_unseen = !has_pools && !call.sparse_polls && !call.sampled &&
                           call.head + call.tail > calibration.unseen_work;
    } else if (call.stall == Reason::kBlockingCopy || call.stall == Reason::kPageable) {
      const Ns moving = program.op(call.first_work).bytes * calibration.slowest_byte;
      call.waited_unseen = call.head > calibration.unseen_work + moving;
    }
  }
  const Work& first = program.work[program.work_by_start.front()];
  const HostCall& call = program.calls[first.call];
  if (call.label && first.start - call.issued() > calibration.unseen_work)
    program.unseen_until = first.start;
}

}  // namespace streamcheck

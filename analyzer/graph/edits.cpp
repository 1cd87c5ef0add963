#include "analyzer/graph/edits.h"

namespace streamcheck {

void Edits::add(HostCallId call, const Edit& edit) {
  changes_[call] = changes_[call] | edit.changes;
  all_ = all_ | edit.changes;
  if (has(edit.changes, Change::kWaitsForOneCall | Change::kOnStreamOf))
    targets_[call] = edit.target;
  if (has(edit.changes, Change::kWorkTakes)) work_lengths_[call] = edit.time;
  if (has(edit.changes, Change::kCostsMore)) prices_[call] += edit.time;
  if (has(edit.changes, Change::kShorterGap)) savings_[call] += edit.time;
}

bool has_second_buffer(const Program& program, const Edits& edits, const Hazard& hazard) {
  return hazard.kind == Hazard::Kind::kOverwrite &&
         (has(edits[program.work[hazard.later].call],
              Change::kSecondBuffer | Change::kCopyStream) ||
          has(edits[program.work[hazard.earlier].call], Change::kCopyStream));
}

Wait wait_after(const Program& program, const HostCall& call, Change changes) {
  if (has(changes, Change::kRemoved | Change::kNoWait)) return Wait::kNothing;
  if (call.stall != Reason::kBlockingCopy && call.stall != Reason::kPageable) return call.wait;

  // A copy holds its thread if the call is a blocking one, or if the memory is pageable.
  const bool call_blocks = call.kind != CallKind::kCopyAsync && !has(changes, Change::kAsync);
  const Operation& copy = program.op(call.first_work);
  if (copy.direction == Direction::kOnHost) return call.wait;
  if (has(changes, Change::kPinned)) return call_blocks ? Wait::kOwnWork : Wait::kNothing;
  const bool memory_blocks = call.stall == Reason::kPageable || program.needs_staging(copy);
  return call_blocks || memory_blocks ? call.wait : Wait::kNothing;
}

}  // namespace streamcheck

#include "analyzer/graph/edits.h"

namespace streamcheck {

Wait wait_after(const Program& program, const Step& step, Edit edits) {
  if (has(edits, Edit::kRemoved | Edit::kNoWait)) return Wait::kNothing;
  if (step.stall != Reason::kBlockingCopy && step.stall != Reason::kPageable) return step.wait;

  // A copy holds its thread if the call is a blocking one, or if the memory is pageable.
  const bool call_blocks = step.kind == CallKind::kCopy && !has(edits, Edit::kAsync);
  if (has(edits, Edit::kPinned)) return call_blocks ? Wait::kOwnWork : Wait::kNothing;
  const Operation& copy = program.op(step.first_work);
  const bool memory_blocks = step.stall == Reason::kPageable || needs_staging(copy);
  return call_blocks || memory_blocks ? step.wait : Wait::kNothing;
}

}  // namespace streamcheck

// A fix is worded so that it is safe as it stands, at the price that was worked out for it.

#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

std::string guard_text(const Case& found, Guard guard) {
  switch (guard) {
    case Guard::kEvent:
      return fix_text(found, Remedy::kOrderStreams,
                      "Keep each order that is needed with an event: cudaEventRecord after the "
                      "first operation, and cudaStreamWaitEvent before the second");
    case Guard::kSecondBuffer:
      return "Use two copies of the buffer in turn, and before one is written again, make that "
             "stream wait for an event recorded after its last use";
    case Guard::kOwnBuffers: return "Give each stream a buffer of its own";
    case Guard::kHostWait:
      return "Record an event after the result is written, and wait for it just before the host "
             "reads that";
    case Guard::kSecondHostBuffer: break;
  }
  return fix_text(found, Remedy::kSecondHostBuffer,
                  "The host refills its buffer, so it needs two: use them in turn, record an event "
                  "after each upload, and wait for that before you refill the same one");
}

}  // namespace

void make_safe(const Case& found, Assessment& assessment, Advice& advice) {
  // A framework that waits by its own means also keeps its buffers safe by them.
  if ((assessment.safety != Safety::kNeeded || found.call().sampled) &&
      !advice.doubt.pattern.empty())
    assessment = {Safety::kUnknown, {}, advice.doubt};
  for (const Conflict& conflict : assessment.conflicts) {
    if (std::ranges::find(advice.guards, conflict.guard) != advice.guards.end()) continue;
    advice.guards.push_back(conflict.guard);
    advice.fix += ". " + guard_text(found, conflict.guard);
  }
  if (assessment.safety == Safety::kNoConflictSeen) {
    advice.check =
        "a recording cannot see what is shared through __device__ variables or textures, or with "
        "another process";
  } else if (assessment.safety == Safety::kNeeded && advice.doubt.pattern.empty()) {
    advice.check = "record the changed program with `run --data`, and run `check --fail-on race`";
  }
  if (!advice.caveat.empty()) advice.check += fmt::format("; {}", advice.caveat);
}

}  // namespace streamcheck

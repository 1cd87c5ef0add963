#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  return acquiring_and_releasing(model, CallKind::kPin, CallKind::kUnpin);
}

Advice advise(const Case& found) {
  return {.headline = {"{} to pin or unpin host memory took {}",
                       {count_text(found.calls, "call"), duration_text(found.cost)}},
          .evidence = {held_thread(found.model, found.worst)},
          .fix = "pin the buffer once before the loop and reuse it",
          .check =
              "unpinning also waits for the device: do not refill a buffer that a copy may still "
              "be reading"};
}

}  // namespace

extern const Cause kPinningInLoop{.name = "pinning-in-loop",
                                  .grouping = Grouping::kByFunction,
                                  .recurrence = Recurrence::kIfRepeatedAfterWarmUp,
                                  .find = find,
                                  .advise = advise,
                                  .once = Once::kFixed,
                                  .removes_order = true};

}  // namespace streamcheck

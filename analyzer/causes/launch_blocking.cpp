#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  return stalled_calls(model, Reason::kLaunchBlocking, Change::kNoWait);
}

Advice advise(const Case& found) {
  const bool seen = found.model.trace().evidence.environment;
  std::vector<Fact> evidence;
  if (seen) evidence.emplace_back(Remark{"CUDA_LAUNCH_BLOCKING=1 was set."});
  evidence.emplace_back(held_thread(found.model, found.worst));
  return {.headline = {"{} only when the kernel had ended",
                       {count_text(found.calls, "launch returned", "launches returned")}},
          .evidence = std::move(evidence),
          .fix = "unset CUDA_LAUNCH_BLOCKING",
          .check = "it may have been hiding a missing sync",
          .inferred = !seen};
}

}  // namespace

extern const Cause kLaunchBlocking{.name = "launch-blocking",
                                   .grouping = Grouping::kWhole,
                                   .recurrence = Recurrence::kAlways,
                                   .find = find,
                                   .advise = advise,
                                   .removes_order = true};

}  // namespace streamcheck

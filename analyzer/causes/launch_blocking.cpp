#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  return stalled_calls(model, Reason::kLaunchBlocking, Edit::kNoWait);
}

Advice advise(const Case& found) {
  const bool seen = found.model.trace().evidence.environment;
  return {.headline = fmt::format("{} only when the kernel had ended",
                                  count_text(found.calls, "launch returned", "launches returned")),
          .evidence = (seen ? "CUDA_LAUNCH_BLOCKING=1 was set. " : "") +
                      slow_call_sentence(found.model, found.worst),
          .fix = "unset CUDA_LAUNCH_BLOCKING",
          .check = "it may have been hiding a missing sync",
          .inferred = !seen};
}

}  // namespace

const Cause kLaunchBlocking{"launch-blocking", Grouping::kWhole, Recurrence::kAlways, find, advise};

}  // namespace streamcheck

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  return stalled_calls(model, Reason::kStackGrowth, Edit::kNoWait);
}

Advice advise(const Case& found) {
  return {
      .headline = fmt::format("{} for an idle GPU, to grow the local memory pool",
                              count_text(found.calls, "launch waited", "launches waited")),
      .evidence = fmt::format("{} needs a larger stack than any kernel before it. {}",
                              work_phrase(found.model, found.step().first_work),
                              slow_call_sentence(found.model, found.worst)),
      .fix =
          "launch it once during set-up, or set cudaLimitStackSize there, or shrink its local "
          "arrays",
      .check =
          "the pool holds a stack for every thread that the GPU can run, which can be gigabytes"};
}

std::string_view lacks(const Model& model) {
  return model.trace().evidence.local_memory
             ? ""
             : "the trace does not have the size of the local memory pool";
}

}  // namespace

const Cause kStackGrowth{"stack-growth", Grouping::kWhole, Recurrence::kOnce, find, advise, lacks};

}  // namespace streamcheck

#include <algorithm>

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

// An allocation from memory that the pool holds takes a few microseconds, and so does a sync's
// return.
constexpr Ns kMappingTime = 30 * kMicrosecond;
// One slow allocation can be the pool growing. Two, each after a sync, is a habit.
constexpr Int kFewestRefetches = 2;

std::vector<Suspect> find(const Model& model) {
  struct Pool {
    bool has_free_memory = false;
    bool released = false;
  };
  Table<ContextId, Pool> pools(model.trace().contexts.size());
  std::vector<Suspect> suspects;
  Int refetches = 0;
  for (const StepId id : model.program.steps.ids()) {
    const Step& step = model.program.steps[id];
    if (!step.context) continue;
    Pool& pool = pools[step.context];
    if (step.kind == CallKind::kPoolFree) {
      pool.has_free_memory = true;
    } else if (step.stall == Reason::kSync && std::exchange(pool.has_free_memory, false)) {
      pool.released = true;
      if (step.tail > kMappingTime) suspects.push_back({id, Edit::kTypicalCost});
    } else if (step.kind == CallKind::kPoolAlloc && step.head > kMappingTime) {
      refetches += std::exchange(pool.released, false) ? 1 : 0;
      suspects.push_back({id, Edit::kTypicalCost, step.head});
    }
  }
  if (refetches < kFewestRefetches) return {};
  // The allocations are what the user will look for; the syncs come along.
  const auto is_alloc = [&](const Suspect& suspect) {
    return model.program.steps[suspect.step].kind == CallKind::kPoolAlloc;
  };
  const StepId first_alloc = std::ranges::find_if(suspects, is_alloc)->step;
  for (Suspect& suspect : suspects) {
    if (!is_alloc(suspect)) suspect.part_of = first_alloc;
  }
  return suspects;
}

Advice advise(const Case& found) {
  return {.headline = fmt::format("a memory pool fetched its memory anew {}",
                                  count_text(found.calls, "time")),
          .evidence = slow_call_sentence(found.model, found.worst) +
                      " The pool gives its free memory back at each sync.",
          .fix =
              "raise cudaMemPoolAttrReleaseThreshold with cudaMemPoolSetAttribute, to UINT64_MAX "
              "if in doubt",
          .check = "the pool will keep that memory from other processes"};
}

}  // namespace

const Cause kPoolRelease{"pool-release", Grouping::kWhole, Recurrence::kAlways, find, advise};

}  // namespace streamcheck

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  return calls_before_last_work(model, [&](const Step& step) {
    if (step.stall != Reason::kBlockingCopy) return Edit::kNone;
    // Pinning a few bytes is part of this fix. Pinning a buffer is a fix of its own.
    return is_readback(model.program.op(step.first_work)) ? Edit::kAsync | Edit::kPinned
                                                          : Edit::kAsync;
  });
}

Advice advise(const Case& found) {
  const bool pageable =
      found.model.program.op(found.step().first_work).host_memory == MemoryKind::kPageable;
  return {.headline = fmt::format("{} held the host for {}",
                                  count_text(found.calls, "blocking copy", "blocking copies"),
                                  duration_text(found.cost)),
          .evidence = slow_call_sentence(found.model, found.worst),
          .fix = fmt::format("use cudaMemcpyAsync on the stream that the data belongs to{}",
                             pageable ? ", with pinned host memory" : ""),
          .check = "sync before the host reads or reuses the buffer"};
}

}  // namespace

const Cause kBlockingCopy{"blocking-copy", Grouping::kByFunction, Recurrence::kIfRepeated, find,
                          advise};

}  // namespace streamcheck

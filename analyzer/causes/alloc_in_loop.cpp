#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  return acquiring_and_releasing(model, CallKind::kAlloc, CallKind::kFree);
}

std::string fix_for(const Site* site) {
  if (site != nullptr && site->idiom == Idiom::kEmptyCache)
    return "drop the call to torch.cuda.empty_cache(): the next step only has to allocate it all "
           "again";
  if (site != nullptr && site->framework == Framework::kPyTorch) {
    return "let the caching allocator keep its memory: avoid torch.cuda.empty_cache(), and if "
           "sizes vary, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True";
  }
  if (site != nullptr && site->library == "Thrust")
    return "give Thrust's temporaries a caching allocator, or use thrust::cuda::par_nosync";
  return "allocate once before the loop and reuse the buffer, or use cudaMallocAsync and "
         "cudaFreeAsync";
}

Advice advise(const Case& found) {
  return {.headline = fmt::format("{} to allocate or free device memory took {}",
                                  count_text(found.calls, "call"), duration_text(found.cost)),
          .evidence = slow_call_sentence(found.model, found.worst),
          .fix = fix_for(site_of(found.model, found.step())),
          .check =
              "a free also waits for the device: work that overlaps will need a buffer for each "
              "stream"};
}

}  // namespace

const Cause kAllocInLoop{"alloc-in-loop", Grouping::kByFunction, Recurrence::kIfRepeatedAfterWarmUp,
                         find, advise};

}  // namespace streamcheck

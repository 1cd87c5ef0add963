#include "analyzer/causes/causes.h"

#include <array>

namespace streamcheck {

std::span<const Cause* const> all_causes() {
  static constexpr std::array kAll{
      &kNullStream,     &kPageableMemory, &kBlockingCopy,     &kAllocInLoop,     &kPinningInLoop,
      &kPoolRelease,    &kHostSync,       &kEventWait,        &kSingleStream,    &kShortKernels,
      &kLazyLoading,    &kStackGrowth,    &kSharedConnection, &kLaunchQueueFull, &kHostCallback,
      &kLaunchBlocking, &kSlowCall,       &kHostWork,
  };
  return kAll;
}

}  // namespace streamcheck

#include "analyzer/causes/cause.h"

#include <array>

namespace streamcheck {

extern const Cause kNullStreamUse, kPageableMemory, kBlockingCopy, kAllocInLoop, kPinningInLoop,
    kPoolRelease, kHostSync, kEventWait, kSingleStream, kShortKernels, kLazyLoading, kStackGrowth,
    kSharedConnection, kLaunchQueueFull, kHostCallback, kLaunchBlocking, kSlowCall, kHostWork,
    kStreamPriority, kNoFreeSm, kFragmentedCopy, kGraphRebuild, kManagedMemory, kRedundantCopy,
    kHostLock;

std::span<const Cause* const> all_causes() {
  // Of findings that gain the same, the earlier one here is listed first.
  static constexpr std::array kAll{
      &kNullStreamUse, &kRedundantCopy,  &kPageableMemory, &kBlockingCopy,     &kAllocInLoop,
      &kPinningInLoop, &kPoolRelease,    &kHostSync,       &kEventWait,        &kSingleStream,
      &kShortKernels,  &kLazyLoading,    &kStackGrowth,    &kSharedConnection, &kLaunchQueueFull,
      &kHostCallback,  &kLaunchBlocking, &kStreamPriority, &kNoFreeSm,         &kFragmentedCopy,
      &kGraphRebuild,  &kManagedMemory,  &kSlowCall,       &kHostLock,         &kHostWork,
  };
  return kAll;
}

}  // namespace streamcheck

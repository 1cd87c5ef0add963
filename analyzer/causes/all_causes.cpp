#include "analyzer/causes/cause.h"

#include <array>

namespace streamcheck {

extern const Cause kNullStreamUse, kPageableMemory, kBlockingCopy, kAllocInLoop, kPinningInLoop,
    kPoolRelease, kHostSync, kEventWait, kSingleStream, kShortKernels, kLazyLoading, kStackGrowth,
    kSharedConnection, kLaunchQueueFull, kHostCallback, kLaunchBlocking, kSlowCall, kHostWork,
    kStreamPriority, kNoFreeSm, kFragmentedCopy, kGraphRebuild, kManagedMemory, kRedundantCopy,
    kHostLock, kExposedCommunication;

std::span<const Cause* const> all_causes() {
  // Of findings that gain the same, the earlier one here is listed first.
  static constexpr std::array kAll{
      &kExposedCommunication,
      &kNullStreamUse,
      &kRedundantCopy,
      &kPageableMemory,
      &kBlockingCopy,
      &kAllocInLoop,
      &kPinningInLoop,
      &kPoolRelease,
      &kHostSync,
      &kEventWait,
      &kSingleStream,
      &kShortKernels,
      &kLazyLoading,
      &kStackGrowth,
      &kSharedConnection,
      &kLaunchQueueFull,
      &kHostCallback,
      &kLaunchBlocking,
      &kStreamPriority,
      &kNoFreeSm,
      &kFragmentedCopy,
      &kGraphRebuild,
      &kManagedMemory,
      &kSlowCall,
      &kHostLock,
      &kHostWork,
  };
  return kAll;
}

std::vector<std::string_view> cause_names() {
  std::vector<std::string_view> names;
  for (const Cause* cause : all_causes()) names.push_back(cause->name);
  names.push_back(kLateRank);
  return names;
}

}  // namespace streamcheck

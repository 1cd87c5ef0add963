#pragma once

#include "analyzer/causes/cause.h"

namespace streamcheck {

extern const Cause kNullStream;
extern const Cause kPageableMemory;
extern const Cause kBlockingCopy;
extern const Cause kAllocInLoop;
extern const Cause kPinningInLoop;
extern const Cause kPoolRelease;
extern const Cause kHostSync;
extern const Cause kEventWait;
extern const Cause kSingleStream;
extern const Cause kShortKernels;
extern const Cause kLazyLoading;
extern const Cause kStackGrowth;
extern const Cause kSharedConnection;
extern const Cause kLaunchQueueFull;
extern const Cause kHostCallback;
extern const Cause kLaunchBlocking;
extern const Cause kSlowCall;
extern const Cause kHostWork;

}  // namespace streamcheck

#pragma once

#include <ctime>

#include "trace/ids.h"

namespace streamcheck::injection {

// CUPTI's clock. Read directly, because NVTX ranges can begin before CUPTI is loaded.
inline Ns now() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace streamcheck::injection

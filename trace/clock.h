#pragma once

#include <chrono>

#include "trace/ids.h"

namespace streamcheck {

// The clock of all records. Read directly, because NVTX ranges can begin before CUPTI is loaded.
inline Ns wall_clock() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace streamcheck

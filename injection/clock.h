#pragma once

#include "trace/control.h"

namespace streamcheck::injection {

// CUPTI's clock. Read directly, because NVTX ranges can begin before CUPTI is loaded.
inline Ns now() { return wall_clock(); }

}  // namespace streamcheck::injection

#pragma once

#include "intervene/core/driver.h"
#include "intervene/core/host_side.h"

namespace streamcheck::intervene {

// Adds to the tally a hash of what this download delivers. Call it right after the issue, with the
// stream, or with null if the call blocked.
void hash_download(const HostSide& side, CUstream stream);

}  // namespace streamcheck::intervene

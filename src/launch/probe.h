#pragma once

// The smallest CUDA program, for `doctor`. It needs only the driver, and is run in a process of its
// own, as `streamcheck doctor --probe`, since a broken driver can crash or hang it.

namespace streamcheck {

// Prints the GPU's name, or what failed, on one line. Returns the exit status.
int run_probe();

}  // namespace streamcheck

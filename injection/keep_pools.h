#pragma once

namespace streamcheck::injection {

// The one thing that the library changes in a program, and only when `try` or its user asks: CUDA
// has no variable for the default memory pools' release threshold. Returns at once.
void keep_pools_if_asked();

}  // namespace streamcheck::injection

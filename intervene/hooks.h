#pragma once

namespace streamcheck::intervene {

// Whether the driver's function of this exact name, such as cuMemAlloc_v2, has a hook.
bool has_hook(const char* symbol);
// What to give a program that looked that name up in a library, and found `found`.
void* hook_or(const char* symbol, void* found);

}  // namespace streamcheck::intervene

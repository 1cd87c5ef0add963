#pragma once

#include <string>

#include "src/attach/target.h"

namespace streamcheck {

// Has one of the target's threads call dlopen on `library`, and returns without waiting for that.
// If it throws, the target is as it was.
//
// The thread is set up as the kernel would for a signal handler: dlopen returns into sigreturn,
// which gives the thread its registers back. So it needs nothing more from us once one ptrace call
// has set its registers, and we can be killed at any moment without harm.
void load_library_into(const Target& target, const std::string& library);

}  // namespace streamcheck

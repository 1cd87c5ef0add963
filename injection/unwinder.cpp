#include "injection/unwinder.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>

namespace streamcheck::injection {

// glibc's backtrace is the fallback: it gives the same answer at six times the cost.
Unwinder::Unwinder() : backtrace_(backtrace) {
  // An installed recorder's run path leads to the copy that is installed with it.
  void* library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
  if (void* function = library != nullptr ? dlsym(library, "unw_backtrace") : nullptr) {
    backtrace_ = reinterpret_cast<decltype(backtrace_)>(function);
  }
  // The first walk loads libraries and takes locks; better here than in a callback.
  void* address = nullptr;
  backtrace_(&address, 1);
}

std::size_t Unwinder::walk(std::span<void*> addresses) const {
  return std::max(0, backtrace_(addresses.data(), static_cast<int>(addresses.size())));
}

}  // namespace streamcheck::injection

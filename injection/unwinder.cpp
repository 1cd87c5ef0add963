#include "injection/unwinder.h"

#include <dlfcn.h>
#include <execinfo.h>
#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include <algorithm>

namespace streamcheck::injection {

// glibc's backtrace is the fallback: it gives the same answer at six times the cost.
Unwinder::Unwinder() : backtrace_(backtrace) {
  // An installed recorder's run path leads to the copy that is installed with it.
  if (void* library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL)) {
    // It frees a thread's cache in the last round of destructors, when ThreadSanitizer has already
    // let go of the thread.
#ifndef __SANITIZE_THREAD__
    if (void* function = dlsym(library, "unw_backtrace")) {
      backtrace_ = reinterpret_cast<decltype(backtrace_)>(function);
    }
#endif
    // Only x86-64 keeps a return address at a fixed place in its frame.
    get_context_ = dlsym(library, "_Ux86_64_getcontext");
    init_local_ = dlsym(library, "_ULx86_64_init_local");
    step_ = dlsym(library, "_ULx86_64_step");
    get_register_ = dlsym(library, "_ULx86_64_get_reg");
  }
  // The first walk loads libraries and takes locks; better here than in a callback.
  void* address = nullptr;
  backtrace_(&address, 1);
  find_slots(&address, 1);
}

std::size_t Unwinder::walk(std::span<void*> addresses) const {
  return std::max(0, backtrace_(addresses.data(), static_cast<int>(addresses.size())));
}

[[gnu::no_sanitize("address")]] std::vector<void* const*> Unwinder::find_slots(
    void* const* first, std::size_t most) const {
  if (get_context_ == nullptr || init_local_ == nullptr || step_ == nullptr ||
      get_register_ == nullptr)
    return {};
  const auto step = reinterpret_cast<decltype(&unw_step)>(step_);
  const auto get_register = reinterpret_cast<decltype(&unw_get_reg)>(get_register_);
  unw_context_t context;
  unw_cursor_t cursor;
  reinterpret_cast<int (*)(unw_context_t*)>(get_context_)(&context);
  if (reinterpret_cast<decltype(&unw_init_local)>(init_local_)(&cursor, &context) != 0) return {};

  // A longer way to the next frame leads to another stack, or off this one.
  constexpr std::ptrdiff_t kLargestFrame = std::ptrdiff_t{1} << 17;
  std::vector<void* const*> slots;
  while (slots.size() < most && step(&cursor) > 0) {
    unw_word_t stack_pointer = 0;
    unw_word_t address = 0;
    if (get_register(&cursor, UNW_REG_SP, &stack_pointer) != 0 ||
        get_register(&cursor, UNW_REG_IP, &address) != 0)
      return {};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): libunwind gives registers as integers
    void* const* slot = reinterpret_cast<void* const*>(stack_pointer) - 1;
    if (slots.empty() && slot < first) continue;
    const bool follows =
        slots.empty() ? slot == first : slot > slots.back() && slot - slots.back() < kLargestFrame;
    if (!follows || reinterpret_cast<unw_word_t>(*slot) != address) return {};
    slots.push_back(slot);
  }
  return slots;
}

}  // namespace streamcheck::injection

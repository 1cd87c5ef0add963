// The C library's functions that the library stands in for. A static CUDA runtime finds the driver
// with dlsym, and memory that we pinned must be unpinned before it goes back to the system.

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <initializer_list>

#include "intervene/core/driver.h"
#include "intervene/fixes/pins.h"
#include "intervene/hooks.h"

namespace streamcheck::intervene {
namespace {

// Were it able to throw, a call of it from a noexcept function could not be a tail call.
using Dlsym = void* (*)(void*, const char*) noexcept;

// These run before any constructor, so they keep to constants and atomics.
Dlsym next_dlsym() {
  static constinit std::atomic<Dlsym> known{nullptr};
  // Its version is that of the C library's first release on each CPU, and since 2.34 also that.
  for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.34"}) {
    if (known != nullptr) break;
    known = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", version));
  }
  return known;
}

// Null while the lookup itself is calling it.
template <auto kOwn>
decltype(kOwn) next(const char* name) {
  static constinit std::atomic<void*> known{nullptr};
  static constinit thread_local bool looking [[gnu::tls_model("initial-exec")]] = false;
  if (known.load(std::memory_order_relaxed) == nullptr && !looking) {
    looking = true;
    known = real_dlsym(RTLD_NEXT, name);
    looking = false;
  }
  return reinterpret_cast<decltype(kOwn)>(known.load(std::memory_order_relaxed));
}

bool any_pinned() { return highest_pinned.load(std::memory_order_relaxed) != nullptr && !in_hook; }

void give_back(void* first, std::size_t size) {
  const Span bytes{static_cast<char*>(first), static_cast<char*>(first) + size};
  if (!any_pinned() || !bytes.overlaps({lowest_pinned, highest_pinned})) return;
  const int saved = errno;
  const HookScope scope;
  unpin(bytes);
  errno = saved;
}

}  // namespace

[[gnu::noinline]] void* real_dlsym(void* handle, const char* name) {
  void* found = next_dlsym()(handle, name);
  asm volatile("");  // no tail call: RTLD_NEXT is to count from this library
  return found;
}

}  // namespace streamcheck::intervene

using namespace streamcheck::intervene;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
#pragma GCC visibility push(default)
extern "C" {

void* dlsym(void* handle, const char* name) noexcept {
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && name[0] == 'c' && name[1] == 'u' &&
      has_hook(name))
    return hook_or(name, real_dlsym(handle, name));
  // A tail call, since dlsym tells by its return address whom RTLD_NEXT and RTLD_DEFAULT are about.
  return next_dlsym()(handle, name);
}

void free(void* block) noexcept {
  if (block != nullptr && any_pinned()) give_back(block, malloc_usable_size(block));
  if (const auto real = next<&free>("free")) real(block);
}

void* realloc(void* block, std::size_t size) noexcept {
  if (block != nullptr && any_pinned()) give_back(block, malloc_usable_size(block));
  return next<&realloc>("realloc")(block, size);
}

int munmap(void* first, std::size_t size) noexcept {
  give_back(first, size);
  return next<&munmap>("munmap")(first, size);
}

void* mremap(void* first, std::size_t size, std::size_t new_size, int flags, ...) noexcept {
  va_list more;
  va_start(more, flags);
  void* target = (flags & MREMAP_FIXED) != 0 ? va_arg(more, void*) : nullptr;
  va_end(more);
  give_back(first, size);
  return next<&mremap>("mremap")(first, size, new_size, flags, target);
}

// Other allocators give pages back this way.
int madvise(void* first, std::size_t size, int advice) noexcept {
  if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE)
    give_back(first, size);
  return next<&madvise>("madvise")(first, size, advice);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

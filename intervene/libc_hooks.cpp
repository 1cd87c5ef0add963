// The C library's functions that the library stands in for. A static CUDA runtime finds the driver
// with dlsym; memory that we pinned must be unpinned before it goes back to the system; and input
// and output use a buffer with no fault.

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "intervene/checks/watch.h"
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

Span span_of(const void* first, std::size_t size) {
  char* begin = static_cast<char*>(const_cast<void*>(first));
  return {begin, begin + size};
}

// False if `later` will do it instead.
bool may_give_back(void* first, std::size_t size, void (*later)(Span) = nullptr) {
  const Span bytes = span_of(first, size);
  if (!any_pinned() || !bytes.overlaps({lowest_pinned, highest_pinned})) return true;
  const int saved = errno;
  const HookScope scope;
  const bool now = later == nullptr || !postpone(bytes, later);
  if (now) unpin(bytes);
  errno = saved;
  return now;
}

#define NEXT(function) next<&(function)>(#function)

void lend_to_system(const void* first, std::size_t size, bool writes) {
  if (pages_were_protected.load(std::memory_order_relaxed))
    watch_system_call(span_of(first, size), writes);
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
  const auto later = [](Span bytes) { NEXT(free)(bytes.begin); };
  if (block != nullptr && any_pinned() && !may_give_back(block, malloc_usable_size(block), later))
    return;
  if (const auto real = NEXT(free)) real(block);
}

void* realloc(void* block, std::size_t size) noexcept {
  if (block != nullptr && any_pinned()) may_give_back(block, malloc_usable_size(block));
  return NEXT(realloc)(block, size);
}

int munmap(void* first, std::size_t size) noexcept {
  const auto later = [](Span bytes) { NEXT(munmap)(bytes.begin, bytes.size()); };
  return may_give_back(first, size, later) ? NEXT(munmap)(first, size) : 0;
}

void* mremap(void* first, std::size_t size, std::size_t new_size, int flags, ...) noexcept {
  va_list more;
  va_start(more, flags);
  void* target = (flags & MREMAP_FIXED) != 0 ? va_arg(more, void*) : nullptr;
  va_end(more);
  may_give_back(first, size);
  return NEXT(mremap)(first, size, new_size, flags, target);
}

// Other allocators give pages back this way.
int madvise(void* first, std::size_t size, int advice) noexcept {
  if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE)
    may_give_back(first, size);
  return NEXT(madvise)(first, size, advice);
}

ssize_t write(int file, const void* from, std::size_t size) {
  lend_to_system(from, size, /*writes=*/false);
  return NEXT(write)(file, from, size);
}

ssize_t pwrite(int file, const void* from, std::size_t size, off_t at) {
  lend_to_system(from, size, /*writes=*/false);
  return NEXT(pwrite)(file, from, size, at);
}

ssize_t pwrite64(int file, const void* from, std::size_t size, off64_t at) {
  lend_to_system(from, size, /*writes=*/false);
  return NEXT(pwrite64)(file, from, size, at);
}

ssize_t send(int socket, const void* from, std::size_t size, int flags) {
  lend_to_system(from, size, /*writes=*/false);
  return NEXT(send)(socket, from, size, flags);
}

std::size_t fwrite(const void* from, std::size_t size, std::size_t count, FILE* file) {
  lend_to_system(from, size * count, /*writes=*/false);
  return NEXT(fwrite)(from, size, count, file);
}

ssize_t read(int file, void* to, std::size_t size) {
  lend_to_system(to, size, /*writes=*/true);
  return NEXT(read)(file, to, size);
}

ssize_t pread(int file, void* to, std::size_t size, off_t at) {
  lend_to_system(to, size, /*writes=*/true);
  return NEXT(pread)(file, to, size, at);
}

ssize_t pread64(int file, void* to, std::size_t size, off64_t at) {
  lend_to_system(to, size, /*writes=*/true);
  return NEXT(pread64)(file, to, size, at);
}

ssize_t recv(int socket, void* to, std::size_t size, int flags) {
  lend_to_system(to, size, /*writes=*/true);
  return NEXT(recv)(socket, to, size, flags);
}

std::size_t fread(void* to, std::size_t size, std::size_t count, FILE* file) {
  lend_to_system(to, size * count, /*writes=*/true);
  return NEXT(fread)(to, size, count, file);
}

ssize_t writev(int file, const iovec* pieces, int count) {
  for (int i = 0; i < count; ++i)
    lend_to_system(pieces[i].iov_base, pieces[i].iov_len, /*writes=*/false);
  return NEXT(writev)(file, pieces, count);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

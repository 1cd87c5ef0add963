// A large trace is a few very large arrays, and faulting them in 4 KiB at a time would take a fifth
// of a report's time. Most systems give huge pages only to memory that asks for them.

#include <malloc.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <new>

#ifndef __SANITIZE_ADDRESS__

namespace {

constexpr std::size_t kLarge = std::size_t{4} << 20;

// Left to itself, glibc raises these as it goes, and then keeps arrays of up to 32 MB that were
// freed.
[[gnu::constructor]] void give_large_blocks_back() {
  mallopt(M_MMAP_THRESHOLD, kLarge / 4);
  mallopt(M_TRIM_THRESHOLD, kLarge);
}

}  // namespace

void* operator new(std::size_t size) {
  constexpr std::size_t kPage = 4096;
  auto* memory = static_cast<char*>(std::malloc(size == 0 ? 1 : size));
  if (memory == nullptr) throw std::bad_alloc();
  if (size >= kLarge) {
    const std::size_t into_page = reinterpret_cast<std::uintptr_t>(memory) % kPage;
    madvise(memory - into_page, size + into_page, MADV_HUGEPAGE);
  }
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

#endif

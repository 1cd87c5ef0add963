#pragma once

#include <link.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace streamcheck::injection {

// Walks the calling thread's native stack.
class Unwinder {
 public:
  // Loads libunwind, privately: linking it would replace the program's exception unwinder.
  Unwinder();

  // Fills in return addresses, innermost first, and returns how many.
  std::size_t walk(std::span<void*> addresses) const;

 private:
  int (*backtrace_)(void**, int);
};

// Where these return addresses of the calling thread lie on its stack, from `first` outwards. Far
// slower than Unwinder::walk(). Empty if any is not where an x86-64 call would have put it.
std::vector<void* const*> find_slots(void* const* first, std::span<void* const> addresses);

struct LoadedModule {
  std::string path;
  std::string build_id;
  std::uintptr_t bias = 0;  // an address in memory, less this, is the address in the file
};

// The binary that holds this address now. Unlike dladdr it does not take the lock that dlopen holds
// while constructors run, and those may be waiting for the CUDA call that we are in.
// `inspect` runs while the binary cannot be unloaded, and must not allocate.
std::optional<LoadedModule> module_at(std::uintptr_t address,
                                      const std::function<void(const dl_phdr_info&)>& inspect = {});

// How many libraries the process has unloaded so far.
std::uint64_t count_unloads();

}  // namespace streamcheck::injection

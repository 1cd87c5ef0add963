#pragma once

#include <cstddef>
#include <span>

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

}  // namespace streamcheck::injection

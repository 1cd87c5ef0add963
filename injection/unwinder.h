#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace streamcheck::injection {

// Walks the calling thread's native stack.
class Unwinder {
 public:
  // Loads libunwind, privately: linking it would replace the program's exception unwinder.
  Unwinder();

  // Fills in return addresses, innermost first, and returns how many.
  std::size_t walk(std::span<void*> addresses) const;

  // Where up to `most` return addresses lie on the stack, from `first` outwards. Far slower than
  // walk(). Empty if any is not where a call instruction would have put it.
  std::vector<void* const*> find_slots(void* const* first, std::size_t most) const;

 private:
  int (*backtrace_)(void**, int);
  void* get_context_ = nullptr;
  void* init_local_ = nullptr;
  void* step_ = nullptr;
  void* get_register_ = nullptr;
};

}  // namespace streamcheck::injection

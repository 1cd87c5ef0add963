#pragma once

// Finds a moment at which a thread of another process can be made to call dlopen: asleep in a call
// that it made itself, and so holding no lock of the allocator or of the loader.

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "src/attach/target.h"

struct Dwfl;

namespace streamcheck {

struct SystemCall {
  long number = -1;
  std::array<std::uint64_t, 6> arguments{};
};

// Whether the program would not notice the call being broken off and made again. `memory` is the
// target's /proc/PID/mem.
bool can_be_repeated(const SystemCall& call, int memory);

// The target's binaries.
class TargetImage {
 public:
  explicit TargetImage(const Target& target);

  // Of a function of the C library; 0 if there is none.
  std::uintptr_t address_of(std::string_view function) const;
  // For a thread that we have stopped. False if it is in the loader, in an allocator, in a signal
  // handler or in anything else that the C library called, or if its stack cannot be read to its
  // end.
  bool holds_no_lock(pid_t thread) const;

 private:
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_;
};

}  // namespace streamcheck

#pragma once

// Walks another thread's native stack on x86-64, by the tables that binaries have for exceptions.
// The usual unwinders need a signal to get into that thread, all of its registers, and a stack that
// holds still. This one starts from a stack pointer and a program counter, and trusts no address.

#include <tsl/robin_map.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "injection/stacks/stacks.h"

namespace streamcheck::injection {

struct Registers {
  std::uintptr_t pc = 0;
  std::uintptr_t sp = 0;
  std::uintptr_t bp = 0;  // 0 if it is not known
};

struct NativeFrame {
  Int module = 0;
  Int address = 0;
};

struct NativeSample {
  std::vector<NativeFrame> frames;  // the innermost first
  bool in_cuda = false;             // the frames inside the driver are left out
};

// How to get from an instruction to its caller's frame.
struct FrameRule {
  enum class Base : std::uint8_t { kNone, kSp, kBp } base{};  // none ends the walk
  std::int64_t size = 0;        // the caller's sp is the base register plus this
  std::int64_t saved_bp = 0;    // where the caller's bp is, from there; 0 if it is still in bp
  std::int64_t bp_from_sp = 0;  // as the function's prologue leaves them
  std::uintptr_t function = 0;
};

class FrameRules {
 public:
  // Gives 0 for an address that it does not have.
  using ReadWord = std::function<std::uintptr_t(std::uintptr_t)>;

  explicit FrameRules(Stacks& stacks);

  // With `under_python`, only the frames inside the interpreter's innermost.
  NativeSample walk(Registers registers, const ReadWord& read, bool under_python);
  void notice_unloads();

 private:
  struct Known {
    FrameRule rule{};
    MaybeInt module{};
    std::uintptr_t bias = 0;
    bool is_interpreter = false;
    bool is_driver = false;
  };
  Known look_up(std::uintptr_t address);

  Stacks& stacks_;
  std::uint64_t unloads_ = 0;
  tsl::robin_map<std::uintptr_t, Known> known_;
};

}  // namespace streamcheck::injection

#pragma once

// Reads a running interpreter from outside its threads, without the GIL. Anything can change under
// it, so it calls none of Python's code, reads only through a MemoryView, and drops a stack that
// does not hold together.

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/ids.h"
#include "injection/samples/memory_view.h"
#include "injection/stacks/cpython.h"

namespace streamcheck::injection {

struct PythonCode {
  std::string function;
  std::string file;
  std::uint64_t fingerprint = 0;  // of those two
  int first_line = 0;
  std::vector<unsigned char> lines;  // CPython's table of them
  Ns read_at = 0;
};

struct PythonPosition {
  const PythonCode* code;
  int line;
};

class PythonThreads {
 public:
  // `process` is this one, or a child that was forked from it and so has the same addresses.
  PythonThreads(const cpython::Layout& layout, pid_t process);

  // Takes a new look. Positions from before it are no longer valid.
  void refresh(Ns now);

  // Each thread's state in the interpreter, by the system's id.
  const std::map<Int, std::uintptr_t>& threads() const { return threads_; }
  MaybeInt gil_holder() const { return gil_holder_; }
  bool collects_garbage(Int thread) const { return collecting_ && gil_holder_ == thread; }
  bool is_gil(std::uintptr_t futex) const;
  // The outermost first. Empty if the thread runs no Python, or its stack changed too much.
  std::vector<PythonPosition> stack(Int thread);

 private:
  // What lies outside frames and code. The offsets are in the interpreter's state unless they say.
  struct Offsets {
    std::uintptr_t threads = 0;
    std::uintptr_t collecting = 0;
    std::uintptr_t gil = 0;  // of a pointer to it; before 3.12, of itself in the runtime's state
    bool gil_in_runtime = false;
    std::uintptr_t pthread = 0;    // in a thread's state
    std::uintptr_t full_name = 0;  // in code, like the next
    std::uintptr_t line_table = 0;
    std::uintptr_t wide_letters = 0;  // in a compact string that is not ASCII
  };
  Offsets find_offsets();
  const PythonCode* code_at(std::uintptr_t address);
  std::string text_at(std::uintptr_t address);

  const cpython::Layout& layout_;
  MemoryView memory_;
  Offsets offsets_;
  Ns now_ = 0;
  std::uintptr_t gil_ = 0;
  MaybeInt gil_holder_;
  bool collecting_ = false;
  std::map<Int, std::uintptr_t> threads_;
  std::unordered_map<std::uintptr_t, PythonCode> code_;
};

}  // namespace streamcheck::injection

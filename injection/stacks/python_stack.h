#pragma once

// Reads the calling thread's own Python frames. They cannot change while that thread is in a CUDA
// call, so this needs no GIL, and taking it in a callback could deadlock. The interpreter is found
// with dlsym and never linked.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "injection/stacks/cpython.h"
#include "injection/support/fingerprint.h"

namespace streamcheck::injection {

struct PythonFrame {
  std::string function;
  std::string file;
  int line = 0;
};

class PythonStack {
 public:
  PythonStack();

  // Why this process's Python cannot be read. Empty if it can, or if there is none.
  const std::string& problem() const { return problem_; }
  // An address in the interpreter's binary, or null.
  const void* interpreter() const { return reinterpret_cast<const void*>(is_initialized_); }

  // Cheap enough for every call: it reads no text and works out no line.
  void add_to(Fingerprint& fingerprint) const;
  // Innermost first. Empty on a thread that is not running Python.
  std::vector<PythonFrame> frames() const;

  // Null unless it can be read.
  const cpython::Layout* layout() const { return layout_; }

 private:
  template <class Visit>
  void walk(Visit visit) const;
  std::uint64_t ending_of(const std::byte* text) const;
  std::string decode(const std::byte* text) const;

  const cpython::Layout* layout_ = nullptr;
  std::string problem_;
  int (*is_initialized_)() = nullptr;
  const std::byte* (*this_thread_)() = nullptr;
  int (*line_at_)(const void* code, int offset) = nullptr;
  std::uint32_t (*read_character_)(const void* text, std::ptrdiff_t index) = nullptr;
  const void* code_type_ = nullptr;
};

}  // namespace streamcheck::injection

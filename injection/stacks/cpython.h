#pragma once

// Byte offsets in CPython's structs, for 64-bit builds with a GIL. They stay the same within a
// minor version. tests/recorder/python_frames_test.py runs the readers on each.

#include <cstdint>
#include <string>
#include <string_view>

#include "injection/support/utf8.h"

namespace streamcheck::injection::cpython {

inline constexpr int kAbsent = -1;

struct Layout {
  std::string_view version;
  int thread_frame;  // in PyThreadState
  int cframe_frame;  // in the _PyCFrame that the former points to instead; or kAbsent
  int previous;      // in a frame, like the next three
  int code;
  int instruction;
  int owner;       // or kAbsent
  int first_line;  // in PyCodeObject, like the next three
  int file;
  int name;
  int instructions;   // kAbsent where a frame has an index and not a pointer
  int ascii_letters;  // in a compact ASCII string
};

// The same in all versions.
inline constexpr int kObjectType = 8;
inline constexpr int kStringLength = 16;
inline constexpr int kStringState = 32;
inline constexpr unsigned char kCompactAscii = 0x60;
inline constexpr char kFirstInternalOwner = 3;  // from here on, a frame only marks a call from C
inline constexpr std::uintptr_t kTagBits = 3;   // of a reference to code, since 3.14
inline constexpr int kInstructionBytes = 2;

inline void append_character(std::string& text, std::uint32_t point) {
  // Python keeps a byte of a file name that is not UTF-8 as one of these.
  constexpr std::uint32_t kFirstEscape = 0xdc80;
  constexpr std::uint32_t kLastEscape = 0xdcff;
  if (point >= kFirstEscape && point <= kLastEscape) {
    text += static_cast<char>(point);
  } else {
    append_utf8(text, point);
  }
}

}  // namespace streamcheck::injection::cpython

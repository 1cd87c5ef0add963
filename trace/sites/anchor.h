#pragma once

// How a running program's stack is told to be at a call site, with no debug information.

#include <compare>
#include <string>
#include <string_view>

#include "base/ids.h"

namespace streamcheck {

// The library with which `try` and `apply` change calls.
inline constexpr std::string_view kInterveneLibrary = "libstreamcheck_intervene.so";

struct Anchor {
  std::string file{};  // a binary or a Python file; empty if the stack has no anchor
  // In a binary: the user's call, and, where that is in a wrapper, the call one frame further out.
  Int address = 0;
  Int caller = 0;
  // In Python: the user's line, and how many Python frames lie inside it.
  Int line = 0;
  Int depth = 0;

  bool is_python() const { return line > 0; }
  auto operator<=>(const Anchor&) const = default;
};

}  // namespace streamcheck

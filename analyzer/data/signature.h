#pragma once

// What a kernel's name says about its pointers.

#include <cstdint>
#include <string_view>
#include <vector>

namespace streamcheck {

struct Parameter {
  bool is_pointer = false;
  // It points to const, or it wraps such a pointer, as `View<const float>` does.
  bool is_const = false;
  // What it points to may hold pointers in turn, which no recording sees.
  bool leads_further = false;
};

// From a demangled signature. Empty if it has none, as with `extern "C"`.
std::vector<Parameter> parameters_of(std::string_view signature);

}  // namespace streamcheck

#pragma once

// Picks, from a call stack, the frame that the user wrote.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "frameworks/library.h"
#include "trace/format/rows.h"
#include "trace/sites/anchor.h"

namespace streamcheck {

// One function on a stack, inlined or not. Whatever is not known is empty.
struct Frame {
  std::string_view module{};
  Int address = 0;
  std::string_view function{};
  Int function_offset = 0;
  std::string_view file{};
  Int line = 0;
  std::string_view source{};
  bool python = false;
};

// The module of a frame that stands for one of PyTorch's operators in an imported trace.
inline constexpr std::string_view kOperatorModule = "/libtorch";

// Whose code a frame is. kInstalled is a package or a binary that streamcheck does not know.
enum class Owner : std::uint8_t { kSystem, kLibrary, kInstalled, kUser };

// `file` is empty if there is none.
struct SourceLine {
  std::string function{};
  std::string file{};
  Int line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

struct Site {
  std::string function{};
  std::string file{};  // empty without debug information
  Int line = 0;
  std::string source{};
  std::string module{};   // the binary's file name
  Int offset = 0;         // in the function if it has a name, else in the binary
  std::string library{};  // the library through which the user's line reached CUDA, if any
  std::string api{};      // the runtime function that was called, if any
  const Library* framework = nullptr;  // the outermost one among those libraries
  Idiom idiom{};
  bool python = false;
  // On a framework's thread for the backward pass. The line is that of the thread that waits for
  // it.
  bool backward = false;
  SourceLine caller{};   // for a line in a small wrapper or a header
  SourceLine forward{};  // in a backward pass: the operation whose gradient this is

  auto operator<=>(const Site&) const = default;
};

// The fix in the terms of the site's framework or library. Empty if those have none of their own.
std::string_view fix_in_own_terms(const Site& site, Remedy remedy);

// The unqualified names of a program's kernels. nvcc's launch stubs go by the same names.
class KernelNames {
 public:
  void add(std::string_view signature);
  bool has(std::string_view signature) const;

 private:
  std::set<std::string, std::less<>> names_;
};

// A stack has its native frames first and its Python frames after them, each innermost first.
// Empty if no frame is the user's.
std::optional<std::size_t> find_user_frame(std::span<const Frame> stack,
                                           const KernelNames& kernels);

// It has a caller wherever the stack has one.
std::optional<Site> find_site(std::span<const Frame> stack, const KernelNames& kernels);

// Empty unless the call passed through the library that can change it.
Anchor find_anchor(std::span<const Frame> stack, const KernelNames& kernels, bool with_caller);

// The place of the frame itself.
Site site_at(const Frame& frame);
Owner owner_of(const Frame& frame);
// Null if it is in none.
const Library* known_library(const Frame& frame);
Chore chore_of(const Frame& frame);

}  // namespace streamcheck

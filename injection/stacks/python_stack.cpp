#include "injection/stacks/python_stack.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

namespace streamcheck::injection {

namespace {

using namespace cpython;

constexpr std::array<Layout, 5> kLayouts{{
    {"3.10.", 24, kAbsent, 24, 32, 96, kAbsent, 40, 104, 112, kAbsent, 48},
    {"3.11.", 56, 8, 48, 32, 56, 69, 72, 112, 120, 184, 48},
    {"3.12.", 56, 0, 8, 0, 56, 70, 68, 112, 120, 192, 40},
    {"3.13.", 72, kAbsent, 8, 0, 56, 70, 68, 112, 120, 200, 40},
    {"3.14.", 72, kAbsent, 8, 0, 56, 74, 68, 112, 120, 208, 40},
}};

// A model inside a training framework is some sixty frames from the user's script.
constexpr int kMaxDepth = 128;

template <class Value = const std::byte*>
Value at(const std::byte* object, std::ptrdiff_t offset) {
  Value value;
  std::memcpy(static_cast<void*>(&value), object + offset, sizeof value);
  return value;
}

template <class Pointer>
bool find(Pointer& pointer, const char* name) {
  pointer = reinterpret_cast<Pointer>(dlsym(RTLD_DEFAULT, name));
  return pointer != nullptr;
}

}  // namespace

PythonStack::PythonStack() {
  const char* (*get_version)() = nullptr;
  if (!find(get_version, "Py_GetVersion")) return;
  const std::string_view version = get_version();
  const auto* layout = std::ranges::find_if(
      kLayouts, [&](const Layout& known) { return version.starts_with(known.version); });
  // These two kinds of build put more into the head of every object.
  const bool special = version.find("free-threading") != std::string_view::npos ||
                       dlsym(RTLD_DEFAULT, "PyModule_Create2TraceRefs") != nullptr;
  if (layout != kLayouts.end() && !special && find(is_initialized_, "Py_IsInitialized") &&
      find(this_thread_, "PyGILState_GetThisThreadState") && find(line_at_, "PyCode_Addr2Line") &&
      find(read_character_, "PyUnicode_ReadChar") && find(code_type_, "PyCode_Type")) {
    layout_ = layout;
    return;
  }
  problem_ = "findings name native frames and not Python lines: this " +
             std::string(special ? "special build of " : "") + "Python is " +
             std::string(version.substr(0, version.find(' '))) +
             ", and streamcheck reads the usual builds of CPython 3.10 to 3.14";
}

// Visits each frame's code object and the byte offset of its current instruction.
template <class Visit>
void PythonStack::walk(Visit visit) const {
  // An interpreter that is shutting down frees the frames of its other threads.
  if (layout_ == nullptr || is_initialized_() == 0) return;
  const Layout& layout = *layout_;
  const std::byte* frame = this_thread_();
  if (frame != nullptr) frame = at(frame, layout.thread_frame);
  if (frame != nullptr && layout.cframe_frame != kAbsent) frame = at(frame, layout.cframe_frame);
  for (int depth = 0; frame != nullptr && depth < kMaxDepth;
       frame = at(frame, layout.previous), ++depth) {
    if (layout.owner != kAbsent && at<char>(frame, layout.owner) >= kFirstInternalOwner) continue;
    const std::byte* code =
        at(frame, layout.code) - (at<std::uintptr_t>(frame, layout.code) & kTagBits);
    if (code == nullptr || at(code, kObjectType) != code_type_) continue;
    visit(code, layout.instructions == kAbsent
                    ? at<int>(frame, layout.instruction) * kInstructionBytes
                    : static_cast<int>(at(frame, layout.instruction) - code - layout.instructions));
  }
}

void PythonStack::add_to(Fingerprint& fingerprint) const {
  walk([&](const std::byte* code, int offset) {
    // Code can be freed, and other code made at its address; the rest tells the two apart.
    constexpr int kHalf = 32;
    fingerprint.add(code);
    fingerprint.add(std::uint64_t{at<std::uint32_t>(code, layout_->first_line)} << kHalf |
                    static_cast<std::uint32_t>(offset));
    fingerprint.add(ending_of(at(code, layout_->file)) + 3 * ending_of(at(code, layout_->name)));
  });
}

std::vector<PythonFrame> PythonStack::frames() const {
  std::vector<PythonFrame> frames;
  walk([&](const std::byte* code, int offset) {
    frames.push_back({decode(at(code, layout_->name)), decode(at(code, layout_->file)),
                      std::max(0, line_at_(code, offset))});
  });
  return frames;
}

// A string's length and its last letters, which is where the names of files differ.
std::uint64_t PythonStack::ending_of(const std::byte* text) const {
  const auto length = at<std::ptrdiff_t>(text, kStringLength);
  if ((at<unsigned char>(text, kStringState) & kCompactAscii) != kCompactAscii) return length;
  constexpr std::ptrdiff_t kWord = sizeof(std::uint64_t);
  const std::byte* letters = text + layout_->ascii_letters;
  if (length >= kWord) return length + at<std::uint64_t>(letters, length - kWord);
  std::uint64_t word = 0;
  for (std::ptrdiff_t i = 0; i < length; ++i) word = word << 8 | at<unsigned char>(letters, i);
  return word;
}

std::string PythonStack::decode(const std::byte* text) const {
  std::string decoded;
  for (std::ptrdiff_t i = 0; i < at<std::ptrdiff_t>(text, kStringLength); ++i)
    append_character(decoded, read_character_(text, i));
  return decoded;
}

}  // namespace streamcheck::injection

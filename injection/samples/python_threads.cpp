#include "injection/samples/python_threads.h"

#include <dlfcn.h>
#include <pthread.h>

#include <functional>
#include <span>

namespace streamcheck::injection {
namespace {

using namespace cpython;

// These bound a walk along pointers that have gone stale.
constexpr int kMostThreads = 256;
constexpr int kDeepestStack = 512;
constexpr std::size_t kLongestText = 4096;
constexpr std::size_t kLongestLineTable = std::size_t{1} << 20;

// Code can be freed, and other code made at its address, so what was read is not kept for long.
constexpr Ns kCodeLife = 250 * kMillisecond;
constexpr std::size_t kMostCode = 20'000;

// The same in all versions.
constexpr int kNextThread = 8;
constexpr int kGilHolder = 8;
constexpr int kGilLocked = 16;
constexpr std::uintptr_t kGilBytes = 208;
constexpr int kBytesStart = 32;

struct Interpreter {
  std::uintptr_t runtime = 0;
  std::uintptr_t (*main)() = nullptr;  // it only reads a global
  std::uintptr_t code_type = 0;
  std::uintptr_t thread_id = 0;  // where the C library keeps it in a thread's descriptor
};

const Interpreter& interpreter() {
  static const Interpreter kFound = [] {
    const auto address = [](const char* name) {
      return reinterpret_cast<std::uintptr_t>(dlsym(RTLD_DEFAULT, name));
    };
    const auto main =
        reinterpret_cast<std::uintptr_t (*)()>(dlsym(RTLD_DEFAULT, "PyInterpreterState_Main"));
    Interpreter found{address("_PyRuntime"), main, address("PyCode_Type")};
    constexpr std::uintptr_t kDescriptorBytes = 2048;
    MemoryView memory(getpid());
    while (found.thread_id < kDescriptorBytes &&
           memory.at<pid_t>(pthread_self() + found.thread_id) != syscall(SYS_gettid))
      found.thread_id += sizeof(pid_t);
    return found;
  }();
  return kFound;
}

// Python 3.10: pairs of a length in bytes and a change of line.
int line_by_pairs(const PythonCode& code, Int offset) {
  constexpr signed char kNoLine = -128;
  int line = code.first_line;
  for (std::size_t i = 0; i + 1 < code.lines.size() && offset >= 0; i += 2) {
    offset -= code.lines[i];
    if (const auto change = static_cast<signed char>(code.lines[i + 1]); change != kNoLine)
      line += change;
  }
  return line;
}

// From 3.11: an entry's first byte has the top bit set, then four bits of form and three of length.
int line_by_locations(const PythonCode& code, Int offset) {
  constexpr int kOneLine = 10;  // this form and the next two say the change themselves
  constexpr int kNoColumns = 13;
  constexpr int kLong = 14;
  Int line = code.first_line;
  for (std::size_t i = 0; i < code.lines.size() && offset >= 0; ++i) {
    if ((code.lines[i] & 0x80) == 0) continue;
    offset -= Int{kInstructionBytes} * ((code.lines[i] & 7) + 1);
    const int form = code.lines[i] >> 3 & 15;
    if (form >= kOneLine && form < kNoColumns) line += form - kOneLine;
    if (form != kNoColumns && form != kLong) continue;
    // Six bits to a byte, the lowest first, and the sign in the lowest of all.
    Int number = 0;
    for (std::size_t at = i + 1, shift = 0; at < code.lines.size() && shift < 30;
         ++at, shift += 6) {
      number |= Int{code.lines[at] & 63} << shift;
      if ((code.lines[at] & 64) == 0) break;
    }
    line += (number & 1) != 0 ? -(number >> 1) : number >> 1;
  }
  return static_cast<int>(line);
}

}  // namespace

PythonThreads::PythonThreads(const Layout& layout, pid_t process)
    : layout_(layout), memory_(process), offsets_(find_offsets()) {}

PythonThreads::Offsets PythonThreads::find_offsets() {
  if (layout_.version == "3.10.") return {8, 816, 352, true, 176, 112, 120, 72};
  if (layout_.version == "3.11.") return {16, 848, 360, true, 152, 128, 136, 72};
  if (layout_.version == "3.12.") return {72, 312, 384, false, 136, 128, 136, 56};
  // Later ones move these between patch releases, and publish them at the start of the runtime.
  const auto published = [&](int in_3_13, int in_3_14) {
    return memory_.at(interpreter().runtime + (layout_.version == "3.13." ? in_3_13 : in_3_14));
  };
  return {published(72, 72),
          published(80, 88) + published(576, 656),
          published(112, 120),
          false,
          152,
          128,
          136,
          56};
}

void PythonThreads::refresh(Ns now) {
  now_ = now;
  memory_.forget();
  threads_.clear();
  gil_holder_.reset();
  if (code_.size() > kMostCode) code_.clear();
  const Interpreter& python = interpreter();
  // A program that embeds Python may start it after CUDA.
  const std::uintptr_t main = python.main != nullptr ? python.main() : 0;
  gil_ = offsets_.gil_in_runtime ? python.runtime + offsets_.gil : memory_.at(main + offsets_.gil);
  const std::uintptr_t holder =
      memory_.at<int>(gil_ + kGilLocked) == 1 ? memory_.at(gil_ + kGilHolder) : 0;
  collecting_ = memory_.at<int>(main + offsets_.collecting) == 1;
  std::uintptr_t state = memory_.at(main + offsets_.threads);
  for (int i = 0; state != 0 && i < kMostThreads; ++i, state = memory_.at(state + kNextThread)) {
    const Int thread = memory_.at<pid_t>(memory_.at(state + offsets_.pthread) + python.thread_id);
    if (thread <= 0) continue;
    // The newest come first, and until a new one runs it may bear the id of the thread that made
    // it.
    threads_[thread] = state;
    if (state == holder) gil_holder_ = thread;
  }
}

bool PythonThreads::is_gil(std::uintptr_t futex) const { return futex - gil_ < kGilBytes; }

std::vector<PythonPosition> PythonThreads::stack(Int thread) {
  const auto state = threads_.find(thread);
  if (state == threads_.end()) return {};
  std::uintptr_t frame = memory_.at(state->second + layout_.thread_frame);
  if (layout_.cframe_frame != kAbsent) frame = memory_.at(frame + layout_.cframe_frame);
  std::vector<PythonPosition> stack;
  for (int depth = 0; frame != 0; frame = memory_.at(frame + layout_.previous)) {
    if (++depth > kDeepestStack) return {};
    if (layout_.owner != kAbsent && memory_.at<char>(frame + layout_.owner) >= kFirstInternalOwner)
      continue;
    const std::uintptr_t address = memory_.at(frame + layout_.code) & ~kTagBits;
    const PythonCode* code = code_at(address);
    if (code == nullptr) return {};
    if (layout_.instructions == kAbsent) {
      const Int index = memory_.at<int>(frame + layout_.instruction);
      stack.push_back({code, line_by_pairs(*code, index * kInstructionBytes)});
    } else {
      const auto offset = static_cast<std::int32_t>(memory_.at(frame + layout_.instruction) -
                                                    address - layout_.instructions);
      stack.push_back({code, line_by_locations(*code, offset)});
    }
  }
  std::ranges::reverse(stack);
  return stack;
}

const PythonCode* PythonThreads::code_at(std::uintptr_t address) {
  const auto known = code_.find(address);
  if (known != code_.end() && now_ - known->second.read_at < kCodeLife) return &known->second;
  if (memory_.at(address + kObjectType) != interpreter().code_type) return nullptr;
  PythonCode code{.function = text_at(memory_.at(address + offsets_.full_name)),
                  .file = text_at(memory_.at(address + layout_.file)),
                  .first_line = memory_.at<int>(address + layout_.first_line),
                  .lines = {},
                  .read_at = now_};
  const std::uintptr_t table = memory_.at(address + offsets_.line_table);
  const std::size_t size = memory_.at(table + kStringLength);
  if (code.function.empty() || size > kLongestLineTable) return nullptr;
  code.lines.resize(size);
  memory_.read(table + kBytesStart, code.lines.data(), size);
  code.fingerprint = std::hash<std::string>()(code.file + ':' + code.function);
  return &(code_[address] = std::move(code));
}

std::string PythonThreads::text_at(std::uintptr_t address) {
  constexpr unsigned char kCompact = 0x20;
  const auto state = memory_.at<unsigned char>(address + kStringState);
  const std::size_t length = memory_.at(address + kStringLength);
  const std::size_t width = state >> 2 & 7;
  if ((state & kCompact) == 0 || length > kLongestText || width > sizeof(std::uint32_t)) return {};
  const bool ascii = (state & kCompactAscii) == kCompactAscii;
  const std::uintptr_t letters = address + (ascii ? layout_.ascii_letters : offsets_.wide_letters);
  std::string text;
  for (std::size_t i = 0; i < length; ++i) {
    std::uint32_t point = 0;
    memory_.read(letters + i * width, &point, width);
    append_character(text, point);
  }
  return text;
}

}  // namespace streamcheck::injection

#include "injection/samples/frame_rules.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <mutex>
#include <span>
#include <string_view>

namespace streamcheck::injection {
namespace {

constexpr std::size_t kDeepestStack = 128;
constexpr std::size_t kMostRules = 200'000;
constexpr std::int64_t kWord = sizeof(std::uintptr_t);

// DWARF's numbers for registers.
constexpr std::uint64_t kBpRegister = 6;
constexpr std::uint64_t kSpRegister = 7;
constexpr std::uint64_t kReturnRegister = 16;

// A child that is forked while we hold the loader's lock would wait for it for ever, so a fork
// waits for us. If that takes long, we do not have the lock, and the forking thread may be why.
std::timed_mutex& loader_mutex() {
  static auto* const mutex = new std::timed_mutex;
  return *mutex;
}
thread_local bool holds_for_fork = false;

void before_fork() {
  constexpr std::chrono::milliseconds kPatience(100);
  holds_for_fork = !ThreadLog::in_forked_child() &&
                   loader_mutex().try_lock_until(std::chrono::system_clock::now() + kPatience);
}
void after_fork() {
  if (holds_for_fork) loader_mutex().unlock();
}

// Over a loaded binary's own tables.
struct Cursor {
  const unsigned char* at;

  template <class Value>
  Value take() {
    Value value;
    std::memcpy(&value, at, sizeof value);
    at += sizeof value;
    return value;
  }
  std::int64_t number(bool is_signed = false) {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 63;) {
      const auto byte = take<unsigned char>();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      shift += 7;
      if ((byte & 0x80) != 0) continue;
      if (is_signed && (byte & 0x40) != 0) value |= ~std::uint64_t{0} << shift;
      break;
    }
    return static_cast<std::int64_t>(value);
  }
  void skip_block() {
    const std::int64_t size = number();
    at += size;
  }
};

// Runs DWARF's call frame instructions, for the three registers that a walk needs.
class RuleProgram {
 public:
  RuleProgram(std::int64_t code_step, std::int64_t data_step, std::int64_t wanted)
      : code_step_(code_step), data_step_(data_step), ahead_(wanted) {}

  void run(Cursor in, const unsigned char* end) {
    while (in.at < end && ahead_ >= 0) step(in);
  }
  FrameRule rule() const { return outermost_ ? FrameRule() : rule_; }
  // How many bytes the function has pushed after its caller's bp.
  std::int64_t pushed() const { return rule_.saved_bp - lowest_save_; }

 private:
  void set_base(std::uint64_t base) {
    using enum FrameRule::Base;
    rule_.base = base == kSpRegister ? kSp : base == kBpRegister ? kBp : kNone;
  }
  void save(std::uint64_t saved, std::int64_t steps) {
    if (saved == kBpRegister) rule_.saved_bp = steps * data_step_;
    lowest_save_ = std::min(lowest_save_, steps * data_step_);
  }

  void step(Cursor& in) {
    const auto code = in.take<unsigned char>();
    const std::uint64_t operand = code & 0x3f;
    switch (code >> 6) {
      case 1: ahead_ -= static_cast<std::int64_t>(operand) * code_step_; return;
      case 2: return save(operand, in.number());
      case 3: return save(operand, 0);
      default: break;
    }
    const bool names_register = (code >= 0x05 && code <= 0x09) || code == 0x0c || code == 0x0d ||
                                code == 0x10 || code == 0x11 || code == 0x12 || code == 0x16;
    const std::uint64_t named = names_register ? in.number() : 0;
    switch (code) {
      case 0x00: break;
      case 0x02: ahead_ -= in.take<std::uint8_t>() * code_step_; break;
      case 0x03: ahead_ -= in.take<std::uint16_t>() * code_step_; break;
      case 0x04: ahead_ -= in.take<std::uint32_t>() * code_step_; break;
      case 0x05:                                                 // offset_extended
      case 0x11: save(named, in.number(code == 0x11)); break;    // and its signed form
      case 0x06:                                                 // restore_extended
      case 0x08: save(named, 0); break;                          // same_value
      case 0x07: outermost_ |= named == kReturnRegister; break;  // undefined
      case 0x09:                                                 // register
      case 0x2e: in.number(); break;                             // GNU_args_size
      case 0x0a: remembered_[depth_++ % remembered_.size()] = rule_; break;
      case 0x0b: rule_ = remembered_[--depth_ % remembered_.size()]; break;
      case 0x0c:  // def_cfa
      case 0x12:  // and its signed form
        set_base(named);
        rule_.size = code == 0x0c ? in.number() : in.number(true) * data_step_;
        break;
      case 0x0d: set_base(named); break;
      case 0x0e: rule_.size = in.number(); break;
      case 0x13: rule_.size = in.number(true) * data_step_; break;
      case 0x0f: rule_.base = FrameRule::Base::kNone; [[fallthrough]];  // by an expression
      case 0x10:
      case 0x16: in.skip_block(); break;
      default: outermost_ = true; ahead_ = -1;
    }
  }

  std::int64_t code_step_;
  std::int64_t data_step_;
  std::int64_t ahead_;  // of the wanted instruction
  FrameRule rule_;
  std::array<FrameRule, 4> remembered_{};
  std::size_t depth_ = 0;
  std::int64_t lowest_save_ = 0;
  bool outermost_ = false;
};

// What the prologue's `sub rsp` takes. The kernel does not tell a blocked thread's bp, and some
// systems build every library with frame pointers.
std::int64_t room_for_locals(std::span<const unsigned char> prologue) {
  for (; prologue.size() >= 7; prologue = prologue.subspan(1)) {
    if (prologue[0] != 0x48 || prologue[2] != 0xec) continue;
    if (prologue[1] == 0x83) return prologue[3];
    if (prologue[1] == 0x81) return Cursor{&prologue[3]}.take<std::int32_t>();
  }
  return 0;
}

FrameRule read_rule(const unsigned char* function, const unsigned char* entry,
                    std::int64_t wanted) {
  Cursor own{entry};
  const unsigned char* own_end = entry + 4 + own.take<std::uint32_t>();
  Cursor common{entry + 4 - own.take<std::uint32_t>()};
  // Compilers give the function's start and size in four bytes each.
  if (entry + 8 + own.take<std::int32_t>() != function || wanted >= own.take<std::uint32_t>())
    return {};
  const unsigned char* common_start = common.at;
  const unsigned char* common_end = common_start + 4 + common.take<std::uint32_t>();
  const std::string_view augmentation(reinterpret_cast<const char*>(common.at + 5));
  if (!augmentation.starts_with('z')) return {};
  common.at += 5 + augmentation.size() + 1;
  const std::int64_t code_step = common.number();
  RuleProgram program(code_step, common.number(true), wanted);
  common.number();  // the return address's register
  common.skip_block();
  own.skip_block();
  program.run(common, common_end);
  program.run(own, own_end);
  FrameRule rule = program.rule();
  rule.function = reinterpret_cast<std::uintptr_t>(function);
  if (rule.base == FrameRule::Base::kBp) {
    constexpr std::int64_t kLongestPrologue = 128;
    const auto length = static_cast<std::size_t>(std::min(wanted + 1, kLongestPrologue));
    rule.bp_from_sp = program.pushed() + room_for_locals({function, length});
  }
  return rule;
}

FrameRule find_rule(const dl_phdr_info& module, std::uintptr_t address) {
  const std::span segments(module.dlpi_phdr, module.dlpi_phnum);
  const auto index = std::ranges::find(segments, ElfW(Word){PT_GNU_EH_FRAME}, &ElfW(Phdr)::p_type);
  if (index == segments.end()) return {};
  const std::uintptr_t start = module.dlpi_addr + index->p_vaddr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
  const auto* header = reinterpret_cast<const unsigned char*>(start);
  // What linkers write: version 1, and a sorted table of pairs of 32-bit offsets.
  constexpr std::array<unsigned char, 4> kUsualHeader{1, 0x1b, 0x03, 0x3b};
  if (!std::equal(kUsualHeader.begin(), kUsualHeader.end(), header)) return {};
  struct Entry {
    std::int32_t function;
    std::int32_t rules;
  };
  const std::span table(reinterpret_cast<const Entry*>(header + 12),
                        Cursor{header + 8}.take<std::uint32_t>());
  const auto wanted = static_cast<std::int64_t>(address - start);
  const auto next = std::ranges::upper_bound(
      table, wanted, {}, [](const Entry& entry) -> std::int64_t { return entry.function; });
  if (next == table.begin()) return {};
  const Entry& entry = *(next - 1);
  return read_rule(header + entry.function, header + entry.rules, wanted - entry.function);
}

}  // namespace

FrameRules::FrameRules(Stacks& stacks) : stacks_(stacks) {
  loader_mutex();
  pthread_atfork(before_fork, after_fork, after_fork);
}

void FrameRules::notice_unloads() {
  const std::scoped_lock lock(loader_mutex());
  if (const std::uint64_t now = count_unloads();
      std::exchange(unloads_, now) != now || known_.size() > kMostRules)
    known_.clear();
}

FrameRules::Known FrameRules::look_up(std::uintptr_t address) {
  if (const auto found = known_.find(address); found != known_.end()) return found->second;
  Known known;
  std::unique_lock lock(loader_mutex());
  const std::optional<LoadedModule> module = module_at(
      address, [&](const dl_phdr_info& loaded) { known.rule = find_rule(loaded, address); });
  lock.unlock();
  if (!module) return known;  // one may be loaded there later
  known.module = stacks_.number_of(*module);
  known.bias = module->bias;
  known.is_interpreter = module->path == stacks_.interpreter_path();
  known.is_driver = module->path.find("/libcuda.so") != std::string::npos;
  return known_[address] = known;
}

NativeSample FrameRules::walk(Registers registers, const ReadWord& read, bool under_python) {
  NativeSample sample;
  // A return address is one past its call.
  for (std::uintptr_t address = registers.pc; sample.frames.size() < kDeepestStack;) {
    const Known known = look_up(address);
    if (!known.module || (under_python && known.is_interpreter)) break;
    const FrameRule& rule = known.rule;
    if (known.is_driver) sample = {.frames = {}, .in_cuda = true};
    // Where no line of it would be shown, all of a function is one frame.
    const bool whole = known.is_driver || (under_python && sample.frames.empty());
    const std::uintptr_t shown = whole && rule.function != 0 ? rule.function : address;
    sample.frames.push_back({*known.module, static_cast<Int>(shown - known.bias)});
    if (rule.base == FrameRule::Base::kNone) break;
    if (rule.base == FrameRule::Base::kBp && registers.bp == 0)
      registers.bp = registers.sp + rule.bp_from_sp;
    const std::uintptr_t sp =
        (rule.base == FrameRule::Base::kSp ? registers.sp : registers.bp) + rule.size;
    if (sp <= registers.sp) break;
    // In an epilogue the saved one is below the stack pointer, and back in its register.
    if (rule.saved_bp != 0 && sp + rule.saved_bp >= registers.sp)
      registers.bp = read(sp + rule.saved_bp);
    registers.sp = sp;
    address = read(sp - kWord) - 1;
  }
  return sample;
}

}  // namespace streamcheck::injection

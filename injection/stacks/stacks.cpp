#include "injection/stacks/stacks.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <optional>
#include <string_view>

#include "base/system.h"
#include "frameworks/library.h"
#include "trace/cuda/demangle.h"

namespace streamcheck::injection {
namespace {

// Unoptimized Thrust puts some forty frames between its user and the driver.
constexpr std::size_t kMaxDepth = 96;
// How many of the recorder's own frames can lie within the first one that counts.
constexpr std::size_t kOwnFrames = 8;
// Bounds memory for a program that recurses into ever new stacks.
constexpr std::size_t kMaxStacks = 100'000;

}  // namespace

Stacks::Stacks() {
  if (const auto module = module_at(reinterpret_cast<std::uintptr_t>(python_.interpreter())))
    interpreter_path_ = module->path;
}

[[gnu::noinline]] std::uint32_t Stacks::capture(ThreadLog& log, const char* kernel) {
  // The return address lies just above the saved frame pointer.
  void* const* first = static_cast<void* const*>(__builtin_frame_address(0)) + 1;
  StackCache& cache = log.stack_cache();
  const std::optional<std::uint64_t> native = cache.find(first);
  if (native) {
    const auto known = cache.numbers().find(identify(*native, kernel));
    if (known != cache.numbers().end()) return known->second;
  }
  return unwind(first, native.has_value(), kernel, log);
}

std::uint64_t Stacks::identify(std::uint64_t native, const char* kernel) const {
  Fingerprint whole;
  whole.add(native);
  whole.add(unloads_.load(std::memory_order_relaxed));
  if (kernel != nullptr) whole.add(std::hash<std::string_view>()(kernel));
  python_.add_to(whole);
  return whole.value();
}

std::uint32_t Stacks::unwind(void* const* first, bool cached, const char* kernel, ThreadLog& log) {
  const Ns start = wall_clock();
  std::array<void*, kOwnFrames + kMaxDepth> buffer;
  std::span addresses(buffer.data(), unwinder_.walk(buffer));
  if (const auto own = std::ranges::find(addresses, *first); own != addresses.end())
    addresses = {own, addresses.end()};
  addresses = addresses.first(std::min(addresses.size(), kMaxDepth));
  Fingerprint native;
  for (const void* address : addresses) native.add(address);

  const std::uint64_t identity = identify(native.value(), kernel);
  StackCache& cache = log.stack_cache();
  std::uint32_t number = find(identity);
  const bool is_new = number == 0;
  const bool learns = !is_new && !cached && cache.wants_more();
  if (is_new) number = add(identity, addresses, kernel);
  if (learns) {
    if (const auto slots = find_slots(first, addresses); !slots.empty())
      cache.learn(slots, native.value());
  }
  if (number != 0 && (cached || learns)) cache.numbers()[identity] = number;
  // Either takes tens of microseconds, which must not count as the program's.
  if ((is_new && number != 0) || learns)
    log.add(OverheadRow{
        .start = start, .duration = wall_clock() - start, .kind = OverheadKind::kRecorder});
  return number;
}

std::uint32_t Stacks::find(std::uint64_t identity) {
  const std::scoped_lock lock(mutex_);
  const auto found = known_.find(identity);
  return found != known_.end() ? found->second : 0;
}

std::uint32_t Stacks::add(std::uint64_t identity, std::span<void* const> addresses,
                          const char* kernel) {
  if (const std::scoped_lock lock(mutex_); known_.size() >= kMaxStacks) {
    ++pending_.lost;
    return 0;
  }
  Stack stack{.python = python_.frames(), .kernel = kernel != nullptr ? kernel : ""};
  // Now, since the program may unload a library; and outside our lock, since this takes the
  // loader's.
  std::vector<std::pair<LoadedModule, std::uintptr_t>> located;
  for (void* return_address : addresses) {
    // One byte back is within the call, and so on the caller's line.
    const auto address = reinterpret_cast<std::uintptr_t>(return_address) - 1;
    std::optional<LoadedModule> module = module_at(address);
    if (!module) continue;
    // From the interpreter on, the Python frames say more.
    if (!stack.python.empty() && module->path == interpreter_path_) break;
    located.emplace_back(std::move(*module), address);
  }

  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = known_.try_emplace(identity, known_.size() + 1);
  if (!is_new) return entry->second;
  stack.number = entry->second;
  for (const auto& [module, address] : located) {
    stack.native.push_back({.stack = stack.number,
                            .depth = std::ssize(stack.native),
                            .module = add_module(module),
                            .address = static_cast<Int>(address - module.bias)});
  }
  return pending_.stacks.emplace_back(std::move(stack)).number;
}

Int Stacks::number_of(const LoadedModule& module) {
  const std::scoped_lock lock(mutex_);
  return add_module(module);
}

// The caller holds the lock.
Int Stacks::add_module(const LoadedModule& module) {
  const auto [id, is_new] =
      modules_.try_emplace({module.path, module.build_id}, std::ssize(modules_));
  if (is_new) pending_.modules.emplace_back(id->second, module);
  return id->second;
}

void Stacks::begin_file() {
  stacks_written_ = modules_written_ = 0;
  said_.clear();
}

void Stacks::write_new(TraceWriter& writer) {
  Pending pending;
  {
    const std::scoped_lock lock(mutex_);
    std::swap(pending, pending_);
  }
  auto& [stacks, modules, unused] = known_to_writer_;
  std::ranges::move(pending.stacks, std::back_inserter(stacks));
  std::ranges::move(pending.modules, std::back_inserter(modules));
  for (; modules_written_ < modules.size(); ++modules_written_) {
    const auto& [id, module] = modules[modules_written_];
    writer.add(ModuleRow{.module = id, .path = module.path, .build_id = module.build_id});
  }
  for (; stacks_written_ < stacks.size(); ++stacks_written_) write(stacks[stacks_written_], writer);
  if (pending.lost > 0) writer.add(LossRow{.what = "call stacks", .count = pending.lost});
}

void Stacks::write(const Stack& stack, TraceWriter& writer) {
  const auto say_once = [&](const std::string& message) {
    if (message.empty() || std::ranges::find(said_, message) != said_.end()) return;
    writer.add(ProblemRow{.message = said_.emplace_back(message)});
  };
  say_once(python_.problem());
  for (const FrameRow& frame : stack.native) writer.add(frame);
  if (!stack.kernel.empty())
    writer.add(LaunchedRow{.stack = stack.number, .kernel = demangle(stack.kernel.c_str())});
  Int depth = 0;
  for (const PythonFrame& frame : stack.python) {
    writer.add(PythonFrameRow{0, stack.number, depth++, frame.function, frame.file, frame.line});
    for (const Library& library : known_libraries()) {
      const Library::Profiler& own = library.profiler;
      if (!own.file.empty() && frame.file.ends_with(own.file) && frame.function == own.function)
        say_once(std::string(own.warning));
    }
  }
}

}  // namespace streamcheck::injection

#include "injection/stacks.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string_view>

#include "injection/modules.h"

namespace streamcheck::injection {
namespace {

// Unoptimized Thrust puts some forty frames between its user and the driver.
constexpr std::size_t kMaxDepth = 96;
// Bounds memory for a program that recurses into ever new stacks.
constexpr std::size_t kMaxStacks = 100'000;

}  // namespace

std::pair<std::uint32_t, bool> Stacks::capture() {
  std::array<void*, kMaxDepth> buffer;
  const std::span addresses(buffer.data(), unwinder_.walk(buffer));
  const std::uint64_t hash = std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(addresses.data()), addresses.size_bytes()});
  const std::uint32_t stack = find(hash, addresses);
  return {stack != 0 ? stack : add(hash, addresses), stack == 0};
}

std::uint32_t Stacks::find(std::uint64_t hash, std::span<void* const> addresses) {
  const std::scoped_lock lock(mutex_);
  for (auto [entry, end] = known_.equal_range(hash); entry != end; ++entry) {
    if (std::ranges::equal(entry->second.first, addresses)) return entry->second.second;
  }
  return 0;
}

std::uint32_t Stacks::add(std::uint64_t hash, std::span<void* const> addresses) {
  // Now, since the program may unload a library; and before our lock, since this takes the
  // loader's.
  std::vector<std::pair<LoadedModule, std::uintptr_t>> located;
  for (void* return_address : addresses) {
    // One byte back is within the call, and so on the caller's line.
    const auto address = reinterpret_cast<std::uintptr_t>(return_address) - 1;
    if (auto module = module_at(address)) located.emplace_back(std::move(*module), address);
  }

  const std::scoped_lock lock(mutex_);
  if (known_.size() >= kMaxStacks) {
    ++pending_.lost;
    return 0;
  }
  const auto stack = static_cast<std::uint32_t>(known_.size() + 1);
  known_.emplace(hash, std::pair(Addresses(addresses.begin(), addresses.end()), stack));
  Int depth = 0;
  for (const auto& [module, address] : located) {
    const auto [entry, is_new] =
        modules_.try_emplace({module.path, module.build_id}, std::ssize(modules_));
    if (is_new) pending_.modules.emplace_back(entry->second, entry->first);
    pending_.frames.push_back({.stack = stack,
                               .depth = depth++,
                               .module = entry->second,
                               .address = static_cast<Int>(address - module.bias)});
  }
  return stack;
}

void Stacks::write_new(TraceWriter& writer) {
  Pending pending;
  {
    const std::scoped_lock lock(mutex_);
    std::swap(pending, pending_);
  }
  for (const auto& [id, module] : pending.modules) {
    writer.add(ModuleRow{.module = id, .path = module.first, .build_id = module.second});
  }
  for (const FrameRow& frame : pending.frames) writer.add(frame);
  if (pending.lost > 0) writer.add(LossRow{.what = "call stacks", .count = pending.lost});
}

}  // namespace streamcheck::injection

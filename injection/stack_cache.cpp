#include "injection/stack_cache.h"

namespace streamcheck::injection {
namespace {

// 3 MiB: some two thousand stacks of a Python framework.
constexpr std::size_t kMostNodes = std::size_t{1} << 17;
// Trying this many other branches takes about as long as unwinding.
constexpr int kMostDetours = 128;
// Finding a stack's slots costs as much as some fifty walks. So a thread that makes only a few
// calls never does it, and beyond a first allowance, hits must have paid for it.
constexpr std::uint64_t kMissesBeforeLearning = 32;
constexpr std::uint64_t kFreeLessons = 512;
constexpr std::uint64_t kHitsPerLesson = 50;

}  // namespace

// It reads the frames of other functions, which AddressSanitizer would take for an overflow.
[[gnu::no_sanitize("address")]] std::optional<std::uint64_t> StackCache::find(void* const* first) {
  const auto root = roots_.find(first);
  int detours = 0;
  for (std::uint32_t at = root != roots_.end() ? root->second : 0;
       at != 0 && detours < kMostDetours;) {
    const Node& node = nodes_[at];
    if (node.slot == nullptr) {
      ++hits_;
      return node.value;
    }
    if (reinterpret_cast<std::uintptr_t>(*node.slot) == node.value) {
      at = node.child;
    } else {
      at = node.sibling;
      ++detours;
    }
  }
  ++misses_;
  return std::nullopt;
}

bool StackCache::wants_more() {
  const bool wanted = misses_ > kMissesBeforeLearning && nodes_.size() < kMostNodes &&
                      lessons_ < kFreeLessons + hits_ / kHitsPerLesson;
  if (wanted) ++lessons_;
  return wanted;
}

[[gnu::no_sanitize("address")]] void StackCache::learn(std::span<void* const* const> slots,
                                                       std::uint64_t fingerprint) {
  if (slots.empty()) return;
  std::uint32_t parent = 0;
  const auto branches = [&]() -> std::uint32_t& {
    return parent == 0 ? roots_[slots.front()] : nodes_[parent].child;
  };
  const auto descend = [&](void* const* slot, std::uint64_t value) {
    std::uint32_t at = branches();
    while (at != 0 && (nodes_[at].slot != slot || nodes_[at].value != value))
      at = nodes_[at].sibling;
    if (at == 0) {
      at = static_cast<std::uint32_t>(nodes_.size());
      nodes_.push_back({slot, value, 0, branches()});
      branches() = at;
    }
    parent = at;
  };
  for (void* const* slot : slots) descend(slot, reinterpret_cast<std::uintptr_t>(*slot));
  descend(nullptr, fingerprint);
}

}  // namespace streamcheck::injection

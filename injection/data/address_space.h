#pragma once

// The memory that the process has from CUDA. It is followed between windows too, since a window
// needs the allocations that were made before it.

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "trace/format/rows.h"

namespace streamcheck::injection {

// It must never be destroyed.
class AddressSpace {
 public:
  // It replaces those that it overlaps: a context takes its memory with it unannounced.
  void add(const AllocationRow& allocation);
  // Those that overlap this range.
  void remove(Int address, Int bytes);

  std::optional<AllocationRow> find(Int address);
  std::vector<AllocationRow> all();

  // True for every address in an allocation, and for those beside one in the same 2 MiB. Each word
  // of each launch is asked about, so it takes no lock.
  bool may_hold(std::uint64_t word) const {
    const std::uint64_t granule = word >> kGranuleBits;
    if (granule >= kFanOut * kFanOut) return false;
    const Counts* counts = directory_[granule / kFanOut].load(std::memory_order_acquire);
    return counts != nullptr && (*counts)[granule % kFanOut].load(std::memory_order_relaxed) != 0;
  }

 private:
  static constexpr int kGranuleBits = 21;
  static constexpr std::uint64_t kFanOut = 1 << 14;  // two levels cover a GPU's 49 address bits
  // How many allocations touch each granule.
  using Counts = std::array<std::atomic<std::int32_t>, kFanOut>;

  void count(const AllocationRow& allocation, std::int32_t change);
  void remove_locked(Int address, Int bytes);

  std::array<std::atomic<Counts*>, kFanOut> directory_{};
  std::mutex mutex_;
  std::map<Int, AllocationRow> by_end_;
};

}  // namespace streamcheck::injection

#include "injection/data/address_space.h"

#include <algorithm>

namespace streamcheck::injection {

void AddressSpace::add(const AllocationRow& allocation) {
  if (allocation.bytes <= 0) return;
  const std::scoped_lock lock(mutex_);
  remove_locked(allocation.address, allocation.bytes);
  by_end_[allocation.address + allocation.bytes] = allocation;
  count(allocation, 1);
}

void AddressSpace::remove(Int address, Int bytes) {
  const std::scoped_lock lock(mutex_);
  remove_locked(address, bytes);
}

std::optional<AllocationRow> AddressSpace::find(Int address) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_end_.upper_bound(address);
  if (found == by_end_.end() || found->second.address > address) return std::nullopt;
  return found->second;
}

std::vector<AllocationRow> AddressSpace::all() {
  const std::scoped_lock lock(mutex_);
  std::vector<AllocationRow> rows;
  rows.reserve(by_end_.size());
  for (const auto& [end, allocation] : by_end_) rows.push_back(allocation);
  return rows;
}

void AddressSpace::count(const AllocationRow& allocation, std::int32_t change) {
  const auto first = static_cast<std::uint64_t>(allocation.address);
  const std::uint64_t last =
      std::min((first + allocation.bytes - 1) >> kGranuleBits, kFanOut * kFanOut - 1);
  for (std::uint64_t granule = first >> kGranuleBits; granule <= last; ++granule) {
    std::atomic<Counts*>& counts = directory_[granule / kFanOut];
    if (counts == nullptr) counts = new Counts{};
    (*counts)[granule % kFanOut] += change;
  }
}

void AddressSpace::remove_locked(Int address, Int bytes) {
  for (auto one = by_end_.upper_bound(address);
       one != by_end_.end() && one->second.address - address < bytes; one = by_end_.erase(one))
    count(one->second, -1);
}

}  // namespace streamcheck::injection

#include "injection/data/host_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>
#include <limits>
#include <random>
#include <span>
#include <sstream>
#include <string>

#include "base/system.h"

namespace streamcheck::injection {
namespace {

// Each is looked at after every wait.
constexpr std::size_t kMostWatches = 64;
constexpr std::size_t kMostUnhashed = 64;
// Each page that the host touches again costs it a fault, which would show as its own work. So a
// larger buffer is watched only until it has been touched a few times.
constexpr Int kSmallWatch = Int{256} << 10;
constexpr Int kMostTouches = 3;
// Hashing takes ten times as long as the copy. So a larger buffer is hashed whole only while a
// sample of it stays the same, and no more once that has misled a few times in a row.
constexpr Int kSmallCopy = Int{64} << 10;
constexpr Int kSamplePieces = 64;
constexpr Int kSamplePieceBytes = 256;
constexpr Int kMostChanges = 3;
// A round trip's download is new, and only its upload is the same.
constexpr Int kWholeAfterMatch = 3;
constexpr std::size_t kMostContents = 4096;
constexpr std::size_t kPieceBytes = std::size_t{256} << 10;  // it stays in the cache

// In an entry of pagemap.
constexpr std::uint64_t kPresent = std::uint64_t{1} << 63;
constexpr std::uint64_t kShared = std::uint64_t{1} << 61;

// Through the kernel, which refuses an address that is not the host's where a plain read would
// crash.
bool read_into(std::span<char> buffer, std::span<const iovec> pieces) {
  const iovec to{buffer.data(), buffer.size()};
  return process_vm_readv(getpid(), &to, 1, pieces.data(), pieces.size(), 0) == std::ssize(buffer);
}

std::uint64_t random_key() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

}  // namespace

HostMemory::HostMemory(AddressSpace& memory)
    : memory_(memory), key_(random_key()), page_(sysconf(_SC_PAGESIZE)), piece_(kPieceBytes) {}

bool HostMemory::is_shared_mapping(const AllocationRow& allocation) {
  const auto [known, is_new] = mappings_.try_emplace(allocation.address, false);
  if (!is_new) return known->second;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    Int from = 0;
    Int to = 0;
    char dash = 0;
    std::string rights;
    std::istringstream(line) >> std::hex >> from >> dash >> to >> rights;
    if (from <= allocation.address && allocation.address + allocation.bytes <= to)
      known->second = rights == "rw-s" && line.ends_with(" /dev/zero (deleted)");
  }
  return known->second;
}

// Nothing if that cannot be told, or if a page is not a shared one after all. The file is opened
// each time, since a program may close descriptors that are not its own.
std::optional<bool> HostMemory::any_present(const Watch& watch) const {
  std::vector<std::uint64_t> entries(watch.bytes / page_);
  const auto size = static_cast<ssize_t>(entries.size() * sizeof entries[0]);
  const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  const bool whole =
      pread(file, entries.data(), size, watch.address / page_ * Int{sizeof entries[0]}) == size;
  close(file);
  const auto has = [&](std::uint64_t bits) {
    return std::ranges::any_of(
        entries, [&](std::uint64_t entry) { return (entry & (kPresent | kShared)) == bits; });
  };
  if (!whole || has(kPresent)) return std::nullopt;
  return has(kPresent | kShared);
}

bool HostMemory::hide(const Watch& watch) const {
  return madvise(std::bit_cast<void*>(watch.address), watch.bytes, MADV_DONTNEED) == 0;
}

HostMemory::Watch* HostMemory::watch(Int address, Int bytes, ThreadLog& log) {
  const Int first = address / page_ * page_;
  const Watch wanted{first, (address + bytes - first + page_ - 1) / page_ * page_};
  const auto known = std::ranges::find_if(watches_, [&](const Watch& other) {
    return other.address == wanted.address && other.bytes == wanted.bytes;
  });
  if (known != watches_.end()) {
    watches_.splice(watches_.begin(), watches_, known);
    return &*known;
  }
  look(log);  // hiding these pages would hide a touch of a watch that shares them
  if (!any_present(wanted).has_value() || !hide(wanted)) return nullptr;
  watches_.push_front(wanted);
  log.add(WatchRow{0, wall_clock(), wanted.address, wanted.bytes, WatchEvent::kBegan});
  if (watches_.size() > kMostWatches) {
    end(watches_.back(), log);
    watches_.pop_back();
  }
  return &watches_.front();
}

// A touch up to here was of an earlier result. One from here to the next wait comes too early.
void HostMemory::note_download(Watch& watch, ThreadLog& log) {
  if (watch.ended || watch.bytes > kSmallWatch || std::exchange(watch.downloaded, true)) return;
  look(log);
  watch.unawaited_since = wall_clock();
  hide_again(log);
}

// What happened since the last wait is not known either.
void HostMemory::end(Watch& watch, ThreadLog& log) {
  if (!std::exchange(watch.ended, true))
    log.add(WatchRow{0, last_wait_, watch.address, watch.bytes, WatchEvent::kEnded});
}

void HostMemory::look(ThreadLog& log) {
  for (Watch& watch : watches_) {
    if (!watch.is_open()) continue;
    const std::optional<bool> present = any_present(watch);
    if (!present) end(watch, log);
    if (!present.value_or(false)) continue;
    if (const Ns issued = std::exchange(watch.unawaited_since, 0))
      log.add(WatchRow{0, issued, watch.address, watch.bytes, WatchEvent::kEarly});
    if (std::exchange(watch.reported, true)) continue;
    ++watch.touches;
    log.add(WatchRow{0, last_wait_, watch.address, watch.bytes, WatchEvent::kTouched});
  }
}

std::optional<Int> HostMemory::hash_sample(const Hashed& range) {
  std::array<iovec, kSamplePieces> pieces{};
  const Int stride = (range.bytes - kSamplePieceBytes) / (kSamplePieces - 1);
  for (Int i = 0; i < kSamplePieces; ++i)
    pieces.at(i) = {std::bit_cast<void*>(range.address + i * stride), kSamplePieceBytes};
  const std::span<char> sample = std::span(piece_).first(kSamplePieces * kSamplePieceBytes);
  if (!read_into(sample, pieces)) return std::nullopt;
  return std::bit_cast<Int>(XXH3_64bits_withSeed(sample.data(), sample.size(), key_));
}

std::optional<Int> HostMemory::hash_whole(const Hashed& range) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset_withSeed(&state, key_);
  for (Int done = 0; done < range.bytes;) {
    const std::size_t size = std::min<std::size_t>(piece_.size(), range.bytes - done);
    const std::array from{iovec{std::bit_cast<void*>(range.address + done), size}};
    if (!read_into(std::span(piece_).first(size), from)) return std::nullopt;
    XXH3_64bits_update(&state, piece_.data(), size);
    done += static_cast<Int>(size);
  }
  return std::bit_cast<Int>(XXH3_64bits_digest(&state));
}

void HostMemory::hash(const Hashed& range, ThreadLog& log) {
  const bool small = range.bytes <= kSmallCopy;
  const std::optional<Int> sample = small ? hash_whole(range) : hash_sample(range);
  if (!sample) return;
  HashRow row{0, range.correlation, *sample, small ? sample : std::nullopt};
  if (!small) {
    if (contents_.size() == kMostContents) contents_.clear();
    Contents& contents = contents_[{range.on_device, range.bytes}];
    const bool matches = std::exchange(contents.sample, *sample) == *sample;
    contents.credit = matches ? kWholeAfterMatch : contents.credit - 1;
    if (contents.credit > 0 && contents.changes < kMostChanges) row.hash = hash_whole(range);
    if (row.hash && matches)
      contents.changes = row.hash == contents.hash ? 0 : contents.changes + 1;
    contents.hash = row.hash.value_or(0);
  }
  log.add(row);
}

// After our own reading, which brings in the pages around it too.
void HostMemory::hide_again(ThreadLog& log) {
  for (Watch& watch : watches_) {
    if (!watch.is_open()) continue;
    const std::optional<bool> present = any_present(watch);
    if (!present || (*present && !hide(watch))) end(watch, log);
  }
}

void HostMemory::issued(const Issue& issue, ThreadLog& log) {
  const std::scoped_lock lock(mutex_);
  const bool one_copy = issue.operands.size() == 2;
  for (const OperandRow& operand : issue.operands) {
    if (operand.address == 0) continue;
    const std::optional<AllocationRow> allocation = memory_.find(operand.address);
    // Reading managed memory would move its pages.
    if (allocation && allocation->memory != MemoryKind::kPinned) continue;
    const bool is_source = operand.role == Role::kSource;
    if (one_copy && (is_source ? issue.uploads : issue.downloads)) {
      const Hashed range{issue.correlation, operand.address, operand.bytes,
                         issue.operands[is_source ? 1 : 0].address};
      const auto overlaps = [&](const Hashed& download) {
        return download.address < range.address + range.bytes &&
               range.address < download.address + download.bytes;
      };
      // A download to pageable memory has ended when its call returns. What any other is still
      // writing has no hash.
      if (!is_source && allocation) {
        std::erase_if(unhashed_, overlaps);
        if (unhashed_.size() < kMostUnhashed) unhashed_.push_back(range);
      } else if (std::ranges::none_of(unhashed_, overlaps)) {
        look(log);
        hash(range, log);
        hide_again(log);
      }
    }
    if (is_source) continue;
    if (!allocation || !is_shared_mapping(*allocation)) continue;
    const Int rest = allocation->address + allocation->bytes - operand.address;
    if (operand.role != Role::kDestination) {
      watch(allocation->address, allocation->bytes, log);  // a kernel can reach all of it
    } else if (Watch* own = watch(operand.address, std::min(operand.bytes, rest), log);
               own != nullptr && issue.downloads) {
      note_download(*own, log);
    }
  }
}

void HostMemory::waited(Ns time, ThreadLog& log) {
  const std::scoped_lock lock(mutex_);
  look(log);
  last_wait_ = time;
  for (const Hashed& download : std::exchange(unhashed_, {})) hash(download, log);
  for (Watch& watch : watches_) {
    watch.reported = watch.downloaded = false;
    watch.unawaited_since = 0;
    if (watch.bytes > kSmallWatch && watch.touches >= kMostTouches) end(watch, log);
  }
  hide_again(log);
}

void HostMemory::forget(Int address, Int bytes, ThreadLog* log) {
  const std::scoped_lock lock(mutex_);
  const auto overlaps = [&](const auto& range) {
    return range.address - address < bytes && address < range.address + range.bytes;
  };
  if (log != nullptr) look(*log);
  for (Watch& watch : watches_) {
    if (log != nullptr && overlaps(watch)) end(watch, *log);
  }
  watches_.remove_if(overlaps);
  std::erase_if(unhashed_, overlaps);
  std::erase_if(mappings_, [&](const auto& known) {
    return known.first >= address && known.first - address < bytes;
  });
}

void HostMemory::forget_all(ThreadLog* log) { forget(0, std::numeric_limits<Int>::max(), log); }

}  // namespace streamcheck::injection

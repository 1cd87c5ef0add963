#pragma once

// Reads memory that another thread may change or unmap at any moment. The kernel does the reading,
// so a bad address gives zeros and no fault. A block is read once until forget(), which makes a
// walk both quick and more nearly a picture of one moment.

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

namespace streamcheck::injection {

class MemoryView {
 public:
  explicit MemoryView(pid_t process) : process_(process) {}

  void forget() { starts_.clear(); }

  template <class Value = std::uintptr_t>
  Value at(std::uintptr_t address) {
    Value value;
    read(address, &value, sizeof value);
    return value;
  }

  void read(std::uintptr_t address, void* into, std::size_t size) {
    for (auto* out = static_cast<std::byte*>(into); size > 0;) {
      const std::size_t offset = address % kBlock;
      const std::size_t part = std::min(size, kBlock - offset);
      std::memcpy(out, block(address - offset).data() + offset, part);
      address += part;
      out += part;
      size -= part;
    }
  }

 private:
  static constexpr std::size_t kBlock = 2048;  // within one page
  static constexpr std::size_t kMostBlocks = 128;
  using Block = std::array<std::byte, kBlock>;

  const Block& block(std::uintptr_t start) {
    if (const auto known = std::find(starts_.rbegin(), starts_.rend(), start);
        known != starts_.rend())
      return blocks_[starts_.rend() - known - 1];
    if (starts_.size() == kMostBlocks) forget();
    starts_.push_back(start);
    if (blocks_.size() < starts_.size()) blocks_.emplace_back();
    Block& made = blocks_[starts_.size() - 1];
    const iovec local{made.data(), kBlock};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel uses it
    const iovec remote{reinterpret_cast<void*>(start), kBlock};
    if (syscall(SYS_process_vm_readv, process_, &local, 1, &remote, 1, 0) != kBlock) made = {};
    return made;
  }

  pid_t process_;
  std::vector<std::uintptr_t> starts_;
  std::vector<Block> blocks_;
};

}  // namespace streamcheck::injection

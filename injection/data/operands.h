#pragma once

// Finds the addresses that a call was given, and numbers each set of them.

#include <atomic>
#include <cstdint>

#include "injection/data/address_space.h"
#include "injection/data/memory_arguments.h"

namespace streamcheck::injection {

class Operands {
 public:
  explicit Operands(const AddressSpace& memory);

  // For a call that has succeeded. It leaves the rows in the log's cache, and returns the number of
  // their set, or 0 if they are not known. `name` is the kernel's, where CUPTI gives it.
  std::uint32_t read(const MemoryReaders& readers, const void* parameters, const char* name,
                     std::uint32_t window, ThreadLog& log);
  // A handle may now come to stand for another kernel.
  void notice_unload() { ++unloads_; }

 private:
  using Layout = std::vector<OperandCache::Parameter>;
  using Query = CUresult (*)(void* kernel, std::size_t index, std::size_t* offset,
                             std::size_t* size);

  std::optional<Layout> ask_driver(void* kernel) const;
  bool scan(const KernelArguments& arguments, const char* name, OperandCache& cache) const;
  std::uint32_t number(std::uint32_t window, ThreadLog& log);

  const AddressSpace& memory_;
  std::array<Query, 2> queries_{};  // for each kind of handle; null before CUDA 12.4
  std::atomic<std::uint32_t> unloads_{0};
  std::atomic<std::uint32_t> last_number_{kNoAddresses};
};

}  // namespace streamcheck::injection

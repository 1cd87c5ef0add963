#pragma once

// All that is recorded about memory, as the callbacks of host calls see it.

#include <cupti.h>

#include <optional>

#include "injection/data/host_memory.h"
#include "injection/data/operands.h"

namespace streamcheck::injection {

// What one of CUDA's functions does with memory.
struct MemoryUse {
  MemoryReaders readers{};
  bool may_upload = false;
  bool may_download = false;

  static MemoryUse of(std::string_view name);
  bool has_operands() const { return readers.ends != nullptr || readers.launched != nullptr; }
};

// It must never be destroyed. A `log` that is a pointer is null between windows.
class Data {
 public:
  // With `deep`, the host's memory is hashed and watched too.
  explicit Data(bool deep);

  // Logs the settings, and the allocations that are live.
  void open_window(ThreadLog& log);

  // Before a call that gives memory back, so that another thread cannot have it by then.
  void releasing(const AllocationRow& range, ThreadLog* log);
  void allocated(AllocationRow allocation, const CallRecord& call, ThreadLog* log);
  void notice_unload() { operands_.notice_unload(); }
  void losing_context(ThreadLog* log);

  // For a call that has succeeded. Returns the number of its set of operands; 0 if it has none.
  std::uint32_t issued(const MemoryUse& use, const CUpti_CallbackData& call, bool captured,
                       std::uint32_t window, ThreadLog& log);
  // For any call that may have waited for the GPU.
  void waited(const CallRecord& call, ThreadLog& log);

 private:
  AddressSpace memory_;
  Operands operands_{memory_};
  std::optional<HostMemory> host_;
};

}  // namespace streamcheck::injection

#pragma once

// Reads what a call says about memory out of CUPTI's parameter structs.

#include <cuda.h>

#include <string_view>

#include "injection/log/thread_log.h"

namespace streamcheck::injection {

struct KernelArguments {
  void* kernel = nullptr;  // a CUfunction or a CUkernel
  void** parameters = nullptr;
  void** extra = nullptr;
};

// Each is null unless the call is of that kind. All but `released` are for a call that has
// succeeded, since they follow its pointers.
struct MemoryReaders {
  AllocationRow (*allocated)(const void* parameters) = nullptr;
  AllocationRow (*released)(const void* parameters) = nullptr;
  // It appends the ends of a copy or a memset. Those in CUDA arrays have no address.
  void (*ends)(const void* parameters, OperandRows& rows) = nullptr;
  KernelArguments (*launched)(const void* parameters) = nullptr;
  CUgraphNode (*changed_node)(const void* parameters) = nullptr;
};

// By the name that CUPTI gives a callback.
MemoryReaders memory_readers(std::string_view name);

}  // namespace streamcheck::injection

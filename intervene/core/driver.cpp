#include "intervene/core/driver.h"

#include <dlfcn.h>

#include <array>
#include <bit>

namespace streamcheck::intervene {

constinit thread_local bool in_hook = false;
constinit thread_local bool has_called_cuda = false;

void* driver_symbol(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return driver != nullptr ? real_dlsym(driver, name) : nullptr;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  DRIVER(cuCtxGetCurrent)(&context);
  return context;
}

ContextScope::ContextScope(CUcontext context)
    : pushed_(context != current_context() && DRIVER(cuCtxPushCurrent)(context) == CUDA_SUCCESS) {}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) DRIVER(cuCtxPopCurrent)(&popped);
}

Event record_event(CUstream stream) {
  CUevent made = nullptr;
  if (DRIVER(cuEventCreate)(&made, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return nullptr;
  const Event event(made, DRIVER(cuEventDestroy));
  return DRIVER(cuEventRecord)(made, stream) == CUDA_SUCCESS ? event : nullptr;
}

bool has_happened(const Event& event) {
  return DRIVER(cuEventQuery)(event.get()) != CUDA_ERROR_NOT_READY;
}

Memory memory_at(const void* address) {
  unsigned int type = 0;
  unsigned int managed = 0;
  std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, 2> answers{&type, &managed};
  DRIVER(cuPointerGetAttributes)
  (asked.size(), asked.data(), answers.data(), std::bit_cast<CUdeviceptr>(address));
  if (type == 0) return Memory::kPageable;
  return type == CU_MEMORYTYPE_HOST && managed == 0 ? Memory::kPinned : Memory::kDevice;
}

}  // namespace streamcheck::intervene

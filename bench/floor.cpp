// The least that any CUPTI tracer costs: it turns on the records of kernels, copies and memsets,
// and throws them away. Its buffers are ready ahead, and are cleared off the program's threads.

#include <cupti.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <vector>

#include "protocol/cupti_search.h"

namespace {

constexpr std::size_t kBufferBytes = std::size_t{8} << 20;
constexpr int kBuffersAhead = 16;

struct Buffers {
  std::mutex mutex;
  std::vector<void*> idle;
};
Buffers& buffers = *new Buffers;  // CUPTI hands buffers back during exit

void add_cleared(void* buffer, std::size_t used) {
  explicit_bzero(buffer, used);
  const std::scoped_lock lock(buffers.mutex);
  buffers.idle.push_back(buffer);
}

void CUPTIAPI on_request(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) {
  const std::scoped_lock lock(buffers.mutex);
  if (buffers.idle.empty()) buffers.idle.push_back(std::calloc(1, kBufferBytes));
  *buffer = static_cast<std::uint8_t*>(buffers.idle.back());
  buffers.idle.pop_back();
  *size = kBufferBytes;
  *max_records = 0;
}

void CUPTIAPI on_complete(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                          std::size_t /*size*/, std::size_t valid_size) {
  add_cleared(buffer, valid_size);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the driver chooses the name
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  for (int i = 0; i < kBuffersAhead; ++i) add_cleared(std::malloc(kBufferBytes), kBufferBytes);
  void* cupti = streamcheck::open_cupti().handle;
#define CUPTI(name) reinterpret_cast<decltype(&(name))>(dlsym(cupti, #name))
  std::uint8_t yes = 1;
  std::size_t size = sizeof yes;
  CUPTI(cuptiActivitySetAttribute)(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size, &yes);
  if (CUPTI(cuptiActivityRegisterCallbacks)(on_request, on_complete) != CUPTI_SUCCESS) std::abort();
  for (const CUpti_ActivityKind kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                        CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET}) {
    if (CUPTI(cuptiActivityEnable)(kind) != CUPTI_SUCCESS) std::abort();
  }
#undef CUPTI
  // The driver says nothing of a library that it cannot load.
  std::puts("the floor is on");
  return 1;
}

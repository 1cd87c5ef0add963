#include "injection/activity_buffers.h"

#include <array>
#include <mutex>
#include <utility>

#include "injection/guarded.h"

namespace streamcheck::injection {
namespace {

// About 1,200 kernels. Small, since each thread holds one and an unfinished kernel holds back all
// of its buffer.
constexpr std::size_t kBufferBytes = std::size_t{256} << 10;
// What may wait for the writer: over half a second of the fastest launch storm.
constexpr std::size_t kMaxQueuedBytes = std::size_t{40} << 20;

struct Queue {
  const Cupti* cupti = nullptr;
  std::mutex mutex;
  FilledBuffers filled;
  std::size_t bytes = 0;
};

Queue& queue() {
  static auto* instance = new Queue;
  return *instance;
}

// Refusing a buffer crashes CUPTI before 12.9, so without memory it gets this one, which is never
// read: several threads may be filling it.
alignas(std::uint64_t) std::array<std::uint8_t, kBufferBytes> spare;

void CUPTIAPI on_request(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) {
  *buffer = static_cast<std::uint8_t*>(std::malloc(kBufferBytes));
  if (*buffer == nullptr) *buffer = spare.data();
  *size = kBufferBytes;
  *max_records = 0;
}

bool enqueue(FilledBuffer& buffer, std::size_t dropped) {
  const std::scoped_lock lock(queue().mutex);
  queue().filled.dropped_by_cupti += static_cast<std::int64_t>(dropped);
  if (queue().bytes + buffer.size > kMaxQueuedBytes) return false;
  queue().bytes += buffer.size;
  queue().filled.buffers.push_back(std::move(buffer));
  return true;
}

void CUPTIAPI on_complete(CUcontext context, std::uint32_t stream, std::uint8_t* data,
                          std::size_t /*size*/, std::size_t valid_size) {
  if (data == spare.data()) {
    ++failed_records;
    return;
  }
  guarded([&] {
    const Cupti& cupti = *queue().cupti;
    FilledBuffer buffer{{data, std::free}, valid_size};
    std::size_t dropped = 0;
    cupti.dropped_records(context, stream, &dropped);
    if (enqueue(buffer, dropped)) return;
    std::int64_t records = 0;
    for_each_record(cupti, data, valid_size, [&](const CUpti_Activity&) { ++records; });
    const std::scoped_lock lock(queue().mutex);
    queue().filled.dropped_by_us += records;
  });
}

}  // namespace

void start_activity(const Cupti& cupti) {
  queue().cupti = &cupti;
  cupti.check(cupti.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM),
              "cuptiSetThreadIdType");
  cupti.check(cupti.register_buffers(on_request, on_complete), "cuptiActivityRegisterCallbacks");
  // CONCURRENT_KERNEL, never KERNEL, which would serialize the GPU.
  for (const CUpti_ActivityKind kind :
       {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONTEXT, CUPTI_ACTIVITY_KIND_STREAM,
        CUPTI_ACTIVITY_KIND_OVERHEAD, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET}) {
    cupti.check(cupti.enable_activity(kind), "cuptiActivityEnable");
  }
}

FilledBuffers take_filled_buffers() {
  const std::scoped_lock lock(queue().mutex);
  queue().bytes = 0;
  return std::exchange(queue().filled, {});
}

}  // namespace streamcheck::injection

#include "intervene/checks/hashes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "intervene/core/orders.h"
#include "intervene/core/streams.h"

namespace streamcheck::intervene {
namespace {

void add_hash(const HostSide& side) {
  XXH64_hash_t hash = 0;
  for (std::size_t slice = 0; slice < side.slices; ++slice) {
    for (std::size_t row = 0; row < side.rows; ++row)
      hash = XXH3_64bits_withSeed(side.row(slice, row), side.width, hash);
  }
  add_entry(hash);
}

struct Pending {
  HostSide side;
  bool in_graph = false;  // it is then needed for every launch of that
};

void CUDA_CB hash_in_stream(void* data) {
  const auto* pending = static_cast<const Pending*>(data);
  add_hash(pending->side);
  if (!pending->in_graph) delete pending;
}

}  // namespace

void hash_download(const HostSide& side, CUstream stream) {
  if (stream == nullptr) return add_hash(side);
  CUstreamCaptureStatus captured = CU_STREAM_CAPTURE_STATUS_NONE;
  if (is_capturing()) DRIVER(cuStreamIsCapturing)(stream, &captured);
  const bool in_graph = captured != CU_STREAM_CAPTURE_STATUS_NONE;
  if (!in_graph && memory_at(side.first) == Memory::kPageable) {
    // The program may use the bytes as soon as the call returns.
    DRIVER(cuStreamSynchronize)(stream);
    return add_hash(side);
  }
  // In the stream's order, it sees these bytes whenever the host waits, and before the next
  // download replaces them.
  auto* pending = new Pending{side, in_graph};
  if (DRIVER(cuLaunchHostFunc)(stream, hash_in_stream, pending) != CUDA_SUCCESS) delete pending;
  owe_wait(stream);
}

}  // namespace streamcheck::intervene

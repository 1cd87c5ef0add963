// Allocating, freeing and registering.

#include <cstdint>
#include <mutex>
#include <set>

#include "base/system.h"
#include "intervene/checks/watch.h"
#include "intervene/core/orders.h"
#include "intervene/core/streams.h"
#include "intervene/fixes/calls.h"
#include "intervene/fixes/pins.h"
#include "protocol/control.h"

namespace streamcheck::intervene {
namespace {

struct Pools {
  const bool kept = environment_variable(kKeepPoolsVariable) == "1";
  std::mutex mutex;
  std::set<CUmemoryPool> raised;
};

// A free waits for the device, so it ends the watch on every copy, before their pages may go.
void wait_before_freeing() {
  settle();
  if (plan().duty != Duty::kWatch || is_capturing()) return;
  drain();
  watch_let_go();
}

}  // namespace

CUresult allocate(BlockKind kind, std::size_t bytes, void** block, Make<> make) {
  const bool reuses = bytes > 0 && block != nullptr && !is_capturing() &&
                      applies(Action::kReuse, kind.pinned ? CallKind::kPin : CallKind::kAlloc);
  return reuses ? take_block(kind, bytes, block) : allocate_otherwise(make);
}

CUresult release(bool pinned, void* block, Make<> make) {
  if (block == nullptr || plan().rules.empty()) return make();
  settle();
  if (is_lent(block) && applies(Action::kReuse, pinned ? CallKind::kUnpin : CallKind::kFree)) {
    if (std::optional<Fence> fence = fence_all_work()) {
      keep_block(block, std::move(*fence));
      count(&Tally::changed_calls);
      watch_wait_left_out();
      owe_wait(nullptr);
      return CUDA_SUCCESS;
    }
  }
  wait_before_freeing();
  forget_block(block);
  return make();
}

CUresult register_memory(Span bytes, unsigned int flags, Make<> make) {
  if (plan().rules.empty()) return make();
  if (register_again(bytes, flags)) return CUDA_SUCCESS;
  unpin(bytes);
  const CUresult result = make();
  if (result == CUDA_SUCCESS && applies(Action::kReuse, CallKind::kPin))
    note_registered(bytes, flags);
  return result;
}

CUresult unregister_memory(void* first, Make<> make) {
  if (plan().rules.empty()) return make();
  if (keep_registered(first, applies(Action::kReuse, CallKind::kUnpin))) {
    count(&Tally::changed_calls);
    watch_wait_left_out();
    owe_wait(nullptr);
    return CUDA_SUCCESS;
  }
  wait_before_freeing();
  return make();
}

CUresult allocate_otherwise(Make<> make) {
  const CUresult result = make();
  return result == CUDA_ERROR_OUT_OF_MEMORY && !is_capturing() && free_kept_blocks() ? make()
                                                                                     : result;
}

CUresult allocate_from_pool(CUmemoryPool pool, Make<> make) {
  if (Pools& pools = the<Pools>(); pools.kept) {
    CUdevice device = 0;
    if (pool == nullptr && DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS)
      DRIVER(cuDeviceGetMemPool)(&pool, device);
    const std::scoped_lock lock(pools.mutex);
    std::uint64_t everything = UINT64_MAX;
    if (pool != nullptr && pools.raised.insert(pool).second)
      DRIVER(cuMemPoolSetAttribute)(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &everything);
  }
  return allocate_otherwise(make);
}

CUresult end_context(CUcontext context, Make<> make, Make<> is_alive) {
  settle();
  watch_let_go();
  unpin_all();
  free_kept_blocks();
  drop_own_streams();
  const CUresult result = make();
  if (result == CUDA_SUCCESS && is_alive() != CUDA_SUCCESS) {
    forget_blocks_of(context);
    forget_streams_of(context);
  }
  return result;
}

}  // namespace streamcheck::intervene

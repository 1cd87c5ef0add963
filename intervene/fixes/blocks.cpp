#include "intervene/fixes/blocks.h"

#include <algorithm>
#include <bit>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "intervene/checks/watch.h"

namespace streamcheck::intervene {
namespace {

// A host that runs ahead would take a new block for every launch. Past these it waits for the
// oldest. Pinning takes half a millisecond for a MiB, so far less of that memory is worth having.
constexpr std::size_t kFewestAlike = 2;
constexpr std::size_t kMostAlike = 16;
constexpr std::size_t kDeviceBytesAlike = std::size_t{1} << 30;
constexpr std::size_t kPinnedBytesAlike = std::size_t{16} << 20;
// For programs whose sizes never come again.
constexpr std::size_t kMostKept = 256;
constexpr std::size_t kMostKeptBytes = std::size_t{4} << 30;

struct Shape {
  BlockKind kind;
  std::size_t bytes = 0;
  CUcontext context = nullptr;

  bool operator==(const Shape&) const = default;
};

struct Kept {
  void* block = nullptr;
  Shape shape;
  Fence fence;
};

struct Blocks {
  std::mutex mutex;
  std::map<void*, Shape> lent;
  std::list<Kept> kept;  // the oldest first
};

// Sizes that differ a little share blocks, and waste an eighth at most.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 8, 256);
  return std::max(bytes, (bytes + step - 1) / step * step);
}

CUresult allocate(const Shape& shape, void** block) {
  if (shape.kind.pinned) return DRIVER(cuMemHostAlloc)(block, shape.bytes, shape.kind.flags);
  CUdeviceptr address = 0;
  const CUresult result = DRIVER(cuMemAlloc)(&address, shape.bytes);
  if (result == CUDA_SUCCESS) *block = std::bit_cast<void*>(address);
  return result;
}

void wait_for(const Fence& fence) {
  for (const Event& event : fence) DRIVER(cuEventSynchronize)(event.get());
}

void free_all(const std::list<Kept>& blocks) {
  for (const Kept& kept : blocks) {
    const ContextScope scope(kept.shape.context);
    wait_for(kept.fence);
    if (kept.shape.kind.pinned) {
      watch_let_go();
      DRIVER(cuMemFreeHost)(kept.block);
    } else {
      DRIVER(cuMemFree)(std::bit_cast<CUdeviceptr>(kept.block));
    }
  }
}

// The oldest of that shape, if it is free or there are enough like it.
std::optional<Kept> take_kept(const Shape& shape) {
  Blocks& all = the<Blocks>();
  const std::scoped_lock lock(all.mutex);
  const auto oldest = std::ranges::find(all.kept, shape, &Kept::shape);
  if (oldest == all.kept.end()) return std::nullopt;
  const std::size_t enough =
      std::clamp((shape.kind.pinned ? kPinnedBytesAlike : kDeviceBytesAlike) / shape.bytes,
                 kFewestAlike, kMostAlike);
  if (std::cmp_less(std::ranges::count(all.kept, shape, &Kept::shape), enough) &&
      !std::ranges::all_of(oldest->fence, has_happened))
    return std::nullopt;
  Kept taken = std::move(*oldest);
  all.kept.erase(oldest);
  return taken;
}

}  // namespace

CUresult take_block(BlockKind kind, std::size_t bytes, void** block) {
  Shape shape{kind, size_class(bytes), current_context()};
  if (const std::optional<Kept> kept = take_kept(shape)) {
    wait_for(kept->fence);
    if (kind.pinned) watch_wait_made(nullptr);
    *block = kept->block;
  } else {
    CUresult result = allocate(shape, block);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      free_kept_blocks();
      shape.bytes = bytes;
      result = allocate(shape, block);
    }
    if (result != CUDA_SUCCESS) return result;
  }
  Blocks& all = the<Blocks>();
  const std::scoped_lock lock(all.mutex);
  all.lent[*block] = shape;
  return CUDA_SUCCESS;
}

bool is_lent(void* block) {
  Blocks& all = the<Blocks>();
  const std::scoped_lock lock(all.mutex);
  return all.lent.contains(block);
}

void keep_block(void* block, Fence fence) {
  Blocks& all = the<Blocks>();
  std::list<Kept> surplus;
  {
    const std::scoped_lock lock(all.mutex);
    const auto lent = all.lent.extract(block);
    if (!lent) return;
    all.kept.push_back({block, lent.mapped(), std::move(fence)});
    std::size_t bytes = 0;
    for (const Kept& kept : all.kept) bytes += kept.shape.bytes;
    while (all.kept.size() > kMostKept ||
           (bytes > kMostKeptBytes && all.kept.size() > kFewestAlike)) {
      bytes -= all.kept.front().shape.bytes;
      surplus.splice(surplus.end(), all.kept, all.kept.begin());
    }
  }
  free_all(surplus);
}

void forget_block(void* block) {
  Blocks& all = the<Blocks>();
  const std::scoped_lock lock(all.mutex);
  all.lent.erase(block);
}

bool free_kept_blocks() {
  Blocks& all = the<Blocks>();
  std::list<Kept> kept;
  {
    const std::scoped_lock lock(all.mutex);
    kept.swap(all.kept);
  }
  free_all(kept);
  return !kept.empty();
}

void forget_blocks_of(CUcontext context) {
  Blocks& all = the<Blocks>();
  const std::scoped_lock lock(all.mutex);
  std::erase_if(all.lent, [&](const auto& entry) { return entry.second.context == context; });
}

}  // namespace streamcheck::intervene

#pragma once

// Freed blocks of device and pinned memory, kept for the next allocation. Nothing says which stream
// will use a block, so it is given out again only once all work from before its free has ended.

#include <cstddef>

#include "intervene/core/streams.h"

namespace streamcheck::intervene {

struct BlockKind {
  bool pinned = false;
  unsigned int flags = 0;  // of cuMemHostAlloc

  bool operator==(const BlockKind&) const = default;
};

// A kept block, or else a new one.
CUresult take_block(BlockKind kind, std::size_t bytes, void** block);
bool is_lent(void* block);
// For a block that is lent.
void keep_block(void* block, Fence fence);
// Before the program frees it at another place.
void forget_block(void* block);

// Frees all that are kept. False if there were none.
bool free_kept_blocks();
void forget_blocks_of(CUcontext context);

}  // namespace streamcheck::intervene

#pragma once

// The program's contexts and streams, as far as fixes need to know them.

#include <optional>
#include <vector>

#include "intervene/core/driver.h"

namespace streamcheck::intervene {

// Null stands for one of the two default streams, by the variant of the function that was called.
inline CUstream explicit_stream(CUstream stream, bool per_thread) {
  if (stream != nullptr) return stream;
  return per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

void note_stream_made(CUstream stream);
// Before it is destroyed.
void note_stream_ends(CUstream stream);
// After work was issued to it.
void note_use(CUstream stream);
void note_capture(bool begins);

// While any stream is being captured, a call of ours that waits or allocates would break that.
bool is_capturing();
// What this thread last issued work to, if that still exists in the current context; else null.
CUstream last_stream();
// A blocking stream of ours: it keeps its order with the default stream, and holds no other back.
// Null if none can be made.
CUstream side_stream();
// False if it is a default stream, or has the highest priority already.
bool raise_priority(CUstream stream);

// All work that has been issued so far, in any stream. Nothing if that cannot be told.
using Fence = std::vector<Event>;
std::optional<Fence> fence_all_work();

// Waits for all contexts that were given work.
void drain();
// A wait for that stream, or with null for the device, was not made. It is made at exit, so that
// the program's last work is not cut off.
void owe_wait(CUstream stream);

// Before a context may end, and after it has.
void drop_own_streams();
void forget_streams_of(CUcontext context);

}  // namespace streamcheck::intervene

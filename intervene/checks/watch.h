#pragma once

// Catches the host using a copy's buffer before a wait has covered the copy. Hashes cannot: a stale
// value may go only into the program's output. From the wait that a fix left out until a real one,
// the buffer's pages are protected, so that the use is seen however the timing falls.
//
// All of these do nothing unless the plan's duty is to watch.

#include "intervene/core/driver.h"
#include "intervene/core/host_side.h"

namespace streamcheck::intervene {

// The driver's own pinned memory shares its pages with nothing of the program's but more of that.
// Of other memory, only pages that lie wholly within a buffer are protected.
void watch_note_allocated(Span pinned);
void watch_note_freed(const void* pinned);

// After a copy of pinned memory was issued, and not waited for.
void watch_copy(const HostSide& side, CUstream stream);
void watch_wait_left_out();
void watch_wait_made();
// Before memory is unpinned, or a context ends.
void watch_let_go();

}  // namespace streamcheck::intervene

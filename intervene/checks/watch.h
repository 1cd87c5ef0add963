#pragma once

// Catches the host using a copy's buffer before a wait has covered the copy. Hashes cannot: a stale
// value may go only into the program's output. From the wait that a fix left out until a real one,
// the buffer's pages are protected, so that the use is seen however the timing falls.
//
// All of these do nothing unless the plan's duty is to watch.

#include <atomic>

#include "intervene/core/driver.h"
#include "intervene/core/host_side.h"

namespace streamcheck::intervene {

// Every `write` in the process reads it.
inline constinit std::atomic<bool> pages_were_protected{false};

// After a copy of pinned memory was issued, and not waited for.
void watch_copy(const HostSide& side, CUstream stream);
// These carry a copy's order on to other streams.
void watch_event_recorded(CUevent event, CUstream stream);
void watch_event_awaited(CUevent event, CUstream stream);

void watch_wait_left_out();
// For a stream, an event, or, with null, everything.
void watch_wait_made(const void* awaited);
// Before memory is unpinned, or a context ends.
void watch_let_go();

// A system call does not fault on a protected page, but fails. So it is looked at before.
void watch_system_call(Span bytes, bool writes);
// As a hook returns: protects again what the driver, or such a call, had to be given.
void watch_resume();

}  // namespace streamcheck::intervene

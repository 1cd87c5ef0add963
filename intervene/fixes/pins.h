#pragma once

// The program's own memory, pinned by us. The driver refuses a copy that begins in such a range and
// ends outside it, and goes on using the old pages of memory that was given back. So every copy
// and every release of memory comes by here.

#include <atomic>

#include "intervene/core/driver.h"
#include "intervene/core/host_side.h"

namespace streamcheck::intervene {

// All that we have pinned lies between these. Every `free` in the process reads them.
inline constinit std::atomic<char*> lowest_pinned{nullptr};
inline constinit std::atomic<char*> highest_pinned{nullptr};

// False if it is pinned by the program, or cannot be.
bool pin(Span bytes);
// Whether it lies in one range that we pinned. If it lies partly in some, those are unpinned.
bool is_pinned_by_us(Span bytes);
// Waits for the GPU if any of it is pinned by us.
void unpin(Span bytes);
void unpin_all();

// Unpinning is a call that a host function may not make, and that would break a capture. Memory
// that is given back at such a moment is kept until the next hook. False if it need not be.
bool postpone(Span bytes, void (*release)(Span));
void release_postponed();

// For a program that registers the same buffer again and again: the driver never hears that it was
// unregistered. Each says whether that is so, and no call is to be made.
bool register_again(Span bytes, unsigned int flags);
void note_registered(Span bytes, unsigned int flags);
bool keep_registered(void* first, bool wanted);

}  // namespace streamcheck::intervene

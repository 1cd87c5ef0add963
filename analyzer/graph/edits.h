#pragma once

// The changes that a fix can make to a step. Causes speak only in these, and the graph and the
// replay know only these, so a new cause rarely touches either.

#include <array>
#include <cstdint>

#include "analyzer/graph/program.h"

namespace streamcheck {

enum class Edit : std::uint16_t {
  kNone = 0,
  kRemoved = 1 << 0,      // the call is not made
  kNoWait = 1 << 1,       // it returns at once
  kTypicalCost = 1 << 2,  // it costs what such a call usually does
  kNoGap = 1 << 3,        // the host time before it is gone
  kNoBarrier = 1 << 4,    // on the legacy stream, it neither waits for others nor holds them
  kOwnStream = 1 << 5,    // it goes to a stream of its thread's own
  kCopyStream = 1 << 6,   // its copy goes to a stream for that direction
  kPinned = 1 << 7,       // its host memory is pinned
  kAsync = 1 << 8,        // it is the asynchronous call, on the stream its thread last used
  kPreloaded = 1 << 9,    // its code was loaded before
  kInGraph = 1 << 10,     // it is a node of a graph
  kOwnConnection = 1 << 11,
  kAlternated = 1 << 12,  // with its neighbours that are too, it is issued stream by stream in turn
};

constexpr Edit operator|(Edit a, Edit b) {
  return static_cast<Edit>(static_cast<std::uint16_t>(a) | static_cast<std::uint16_t>(b));
}

// True if any of `wanted` is set.
constexpr bool has(Edit edits, Edit wanted) {
  return (static_cast<std::uint16_t>(edits) & static_cast<std::uint16_t>(wanted)) != 0;
}

using Edits = Table<StepId, Edit>;

// A trace cannot tell how well work that fits together would share the GPU, so there are two
// replays.
enum class Estimate : std::uint8_t { kLow, kHigh };
inline constexpr std::array kEstimates{Estimate::kLow, Estimate::kHigh};

// What a step waits for once it is edited.
Wait wait_after(const Program& program, const Step& step, Edit edits);

}  // namespace streamcheck

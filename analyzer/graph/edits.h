#pragma once

// What a fix changes about a call. Causes speak only in these, and the graph and the replay know
// only these, so a new cause rarely touches either.

#include <cstdint>
#include <map>

#include "analyzer/program/program.h"

namespace streamcheck {

// The changes that need no operand. They combine with `|`.
enum class Change : std::uint32_t {
  kNone = 0,
  kRemoved = 1 << 0,         // the call is not made, and its work does not run
  kNoWait = 1 << 1,          // it returns at once
  kTypicalCost = 1 << 2,     // it costs what such a call usually does
  kNoGap = 1 << 3,           // the host time before it is gone
  kNoBarrier = 1 << 4,       // on the legacy stream, it neither waits for others nor holds them
  kOwnStream = 1 << 5,       // it goes to a stream of its thread's own
  kCopyStream = 1 << 6,      // its copy goes to a stream for that direction; a collective too
  kPinned = 1 << 7,          // its host memory is pinned
  kAsync = 1 << 8,           // it is the asynchronous call, on the stream its thread last used
  kPreloaded = 1 << 9,       // its code was loaded before
  kInGraph = 1 << 10,        // it is a node of a graph
  kOwnConnection = 1 << 11,  // its stream has a hardware connection to itself
  kAlternated = 1 << 12,     // a run of such calls is issued to its streams in turn
  kHighPriority = 1 << 13,   // its stream has a higher priority than any other
  kLeavesRoom = 1 << 14,     // its grid leaves some SMs to other kernels
  // With kNoGap or kShorterGap: that host time is work, which another thread can do a step ahead at
  // best.
  kOffThread = 1 << 15,
  // With kRemoved: the thread may have been doing work of its own all through the call.
  kKeepsItsTime = 1 << 16,
  kBranched = 1 << 17,       // it goes to the stream of its work's branch
  kGraphBranched = 1 << 18,  // each node of its graph follows only the one before in its branch
  kSecondBuffer = 1 << 19,   // its work has a buffer that nothing is still reading
  kReadLater = 1 << 20,      // the host reads what it waited for only when that is long done
  kNoHandoff = 1 << 21,   // its thread does not wait for others, and its gap is all of its silence
  kGapMayStay = 1 << 22,  // with kShorterGap: the fix may gain nothing
  kInWorkers = 1 << 23,   // with kOffThread: workers on the spare cores share it
  // These come with an operand: see Edit.
  kWaitsForOneCall = 1 << 24,
  kWorkTakes = 1 << 25,
  kCostsMore = 1 << 26,
  kOnStreamOf = 1 << 27,
  kShorterGap = 1 << 28,
};

constexpr Change operator|(Change a, Change b) {
  return static_cast<Change>(static_cast<std::uint32_t>(a) | static_cast<std::uint32_t>(b));
}

// True if any of `wanted` is set.
constexpr bool has(Change changes, Change wanted) {
  return (static_cast<std::uint32_t>(changes) & static_cast<std::uint32_t>(wanted)) != 0;
}

// The changes after which some work or the host may no longer wait for what it did.
inline constexpr Change kLoosening = Change::kRemoved | Change::kNoWait | Change::kNoBarrier |
                                     Change::kOwnStream | Change::kCopyStream | Change::kPinned |
                                     Change::kAsync | Change::kBranched | Change::kGraphBranched |
                                     Change::kWaitsForOneCall | Change::kNoHandoff;

// Whether they change only the host's time before a call, and not the call.
constexpr bool is_about_gap(Change changes) {
  constexpr Change kAll = Change::kNoGap | Change::kShorterGap | Change::kOffThread |
                          Change::kNoHandoff | Change::kGapMayStay | Change::kInWorkers;
  return changes != Change::kNone && (changes | kAll) == kAll;
}

struct Edit {
  Change changes{};
  HostCallId target{};
  Ns time = 0;

  constexpr Edit() = default;
  constexpr Edit(Change plain) : changes(plain) {}  // implicit: most edits have no operand

  // A sync or a stream waits only for the work that an earlier call issued, or for the event that
  // it recorded.
  static constexpr Edit wait_only_for(HostCallId earlier) {
    return {Change::kWaitsForOneCall, earlier};
  }
  // An asynchronous call goes to the stream of another one.
  static constexpr Edit on_stream_of(HostCallId other, Change also) {
    return {also | Change::kOnStreamOf, other};
  }
  // Its one piece of work takes this long when it has its resource to itself.
  static constexpr Edit work_takes(Ns length, Change also = {}) {
    return {also | Change::kWorkTakes, {}, length};
  }
  // This much of the host's time before the call is gone.
  static constexpr Edit saves(Ns time, Change also = {}) {
    return {also | Change::kShorterGap, {}, time};
  }
  // The fix has a price of its own, which the thread pays before this call.
  static constexpr Edit costs_more(Ns price, Change also) {
    return {also | Change::kCostsMore, {}, price};
  }

 private:
  constexpr Edit(Change change, HostCallId call, Ns length = 0)
      : changes(change), target(call), time(length) {}
};

// The edits of all calls of a program.
class Edits {
 public:
  explicit Edits(std::size_t calls) : changes_(calls) {}

  // Changes add up. A call has one target: the last that is given.
  void add(HostCallId call, const Edit& edit);

  Change operator[](HostCallId call) const { return changes_[call]; }
  // None if the target lies outside the program, as it can in a sample.
  HostCallId target(HostCallId call) const { return targets_.at(call); }
  Ns work_length(HostCallId call) const { return work_lengths_.at(call); }
  Ns price(HostCallId call) const { return prices_.at(call); }
  Ns saving(HostCallId call) const { return savings_.at(call); }
  bool any(Change wanted) const { return has(all_, wanted); }

 private:
  Table<HostCallId, Change> changes_;
  std::map<HostCallId, HostCallId> targets_;
  std::map<HostCallId, Ns> work_lengths_;
  std::map<HostCallId, Ns> prices_;
  std::map<HostCallId, Ns> savings_;
  Change all_{};
};

// Whether the edits give the two sides of a hazard a buffer each.
bool has_second_buffer(const Program& program, const Edits& edits, const Hazard& hazard);

// What a call waits for once it is edited, unless it is kWaitsForOneCall.
Wait wait_after(const Program& program, const HostCall& call, Change changes);

}  // namespace streamcheck

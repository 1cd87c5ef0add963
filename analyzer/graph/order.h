#pragma once

// What is sure to have ended before what, however long anything takes. Waits that the hardware or
// the driver happened to cause are no order.
//
// Work is cut into chains in which each piece follows the one before. What a node knows to have
// ended is then the last piece of each chain: a vector clock. A node shares its input's clock, with
// one later piece beside it, so that only a meeting of two chains makes a new one.

#include <cstdint>
#include <span>
#include <vector>

#include "analyzer/graph/graph.h"

namespace streamcheck {

class Order {
 public:
  // A trace does not show locks or queues. With kAnyEarlier a thread may rely on each wait that
  // another has returned from, and on each host function that could have run. With kHandedOff it
  // relies only on the waits that it was seen to wake after.
  enum class Waits : std::uint8_t { kAnyEarlier, kHandedOff };
  Order(const Program& program, const Edits& edits, Waits waits = Waits::kAnyEarlier);

  // False if too much work is unordered to keep track of. Nothing else may be asked then.
  bool complete() const { return complete_; }

  // These are false for earlier work that an edit removes.
  bool precedes(WorkId earlier, WorkId later) const { return knows(before_[later], earlier); }
  bool ended_by_return(WorkId work, HostCallId call) const { return knows(after_[call], work); }
  // The last piece of each chain that precedes it.
  std::vector<WorkId> last_before(WorkId id) const { return last_of(before_[id]); }

 private:
  using ChainId = Id<struct ChainTag>;
  struct Knowledge {
    std::uint32_t first = 0;  // of its clock, in `ticks_`
    std::uint32_t size = 0;
    WorkId last{};
  };

  std::span<const WorkId> clock(const Knowledge& known) const {
    return std::span(ticks_).subspan(known.first, known.size);
  }
  std::vector<WorkId> last_of(const Knowledge& known) const;
  bool knows(const Knowledge& known, WorkId id) const;
  bool includes(const Knowledge& known, const Knowledge& other) const;
  Knowledge merged(const Knowledge& a, const Knowledge& b);
  Knowledge combined(const Knowledge& a, const Knowledge& b);
  Knowledge with(Knowledge known, WorkId id);

  std::vector<WorkId> ticks_;
  Table<ChainId, WorkId> tails_;
  Table<WorkId, ChainId> chains_;
  Table<WorkId, Knowledge> before_;
  Table<HostCallId, Knowledge> after_;
  bool complete_ = true;
};

}  // namespace streamcheck

#pragma once

// Who owns the time for which work waited. A piece of work waits from the end of the one before it
// in its stream (or from its own call, if there is none) until it starts. Each nanosecond of that
// has exactly one owner.

#include <array>
#include <vector>

#include "analyzer/graph/model.h"

namespace streamcheck {

struct Slice {
  Ns start = 0;
  Ns end = 0;
  Reason reason{};
  StepId step{};  // the call to blame, if any
  WorkId work{};  // the work that had to go first, if any
};

class Blame {
 public:
  explicit Blame(const Model& model);

  Ns waiting_since(WorkId id) const { return since_[id]; }
  // In order of time, with no gap and no overlap. It walks the host's calls, so it is for a few
  // pieces of work; totals() is for all.
  std::vector<Slice> slices(WorkId id) const;

  struct Totals {
    std::array<Ns, kReasonCount> by_reason{};  // summed over streams, so it can exceed the window
    Ns unexplained = 0;                        // the time during which any wait was unexplained
  };
  Totals totals() const;

 private:
  const Model& model_;
  Table<WorkId, Ns> since_;
};

}  // namespace streamcheck

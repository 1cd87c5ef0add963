#pragma once

// The unedited graph with the recorded times laid over it: what each thing really waited for last.

#include "analyzer/graph/flat_map.h"
#include "analyzer/graph/graph.h"
#include "analyzer/graph/latency.h"

namespace streamcheck {

struct Constraint {
  Ns met = 0;
  // Seen through markers and joins: the work that had to end, and the call that made it matter.
  WorkId work{};
  StepId via{};
  Reason reason{};
  GapKind gap{};
};

struct Observed {
  // The last of each work's constraints, and the last apart from being issued.
  Table<WorkId, Constraint> last{};
  FlatMap<WorkId, Ns> dependencies_met{};  // only where the call waits after issuing
  // For each step that waits, what it waited for; for each marker, its own last constraint.
  FlatMap<StepId, Constraint> steps{};
};

Observed observe(const Program& program);

}  // namespace streamcheck

#pragma once

// The unedited graph with the recorded times laid over it: what each thing really waited for last.

#include <map>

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
  Table<WorkId, Ns> dependencies_met{};
  // For each step that waits, what it waited for; for each marker, its own last constraint.
  std::map<StepId, Constraint> steps{};
};

Observed observe(const Program& program);

}  // namespace streamcheck

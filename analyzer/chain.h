#pragma once

// Why one piece of work started when it did, and why two did not overlap.

#include <optional>
#include <string_view>
#include <vector>

#include "analyzer/finding.h"
#include "analyzer/graph/blame.h"

namespace streamcheck {

// It completes "it waited because".
std::string_view reason_text(Reason reason);

struct ChainLink {
  WorkId work;
  Slice wait;
};

// What the work waited for, what that waited for, and so on for a few links.
std::vector<ChainLink> chain_of(const Blame& blame, WorkId id);

// The work that shows a finding best: what its worst instance held up.
WorkId victim_of(const Model& model, const Blame& blame, const Finding& finding);

struct Tie {
  Reason reason;
  StepId step;  // the call that made it
};

// The orderings by which `later` had to wait for `earlier` to end, earliest first and without plain
// stream order. Nothing if it did not have to.
std::optional<std::vector<Tie>> ties_between(const Model& model, WorkId earlier, WorkId later);

}  // namespace streamcheck

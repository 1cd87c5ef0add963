#pragma once

// Sorts each cause's suspects into the fixes that are worth a replay.

#include <vector>

#include "analyzer/causes/cause.h"

namespace streamcheck {

struct Candidate {
  const Cause* cause = nullptr;
  std::vector<Suspect> suspects{};
  bool paid_once = false;
};

// At most two for each cause: what recurs, and what is paid once.
// Steps before `warm_up_end` are warm-up.
std::vector<Candidate> find_candidates(const Model& model, StepId warm_up_end);

// By call site, as far as the cause allows: the costliest few, and then all the rest as one.
std::vector<Candidate> split_by_site(const Model& model, const Candidate& whole);

// Whether the program repeats itself, so that set-up can be told from the work that it is for.
bool repeats_itself(const Model& model);

}  // namespace streamcheck

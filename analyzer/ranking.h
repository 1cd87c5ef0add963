#pragma once

// Prices candidates, and makes findings of those that are worth it.

#include <memory>
#include <vector>

#include "analyzer/diagnosis.h"
#include "analyzer/pricer.h"

namespace streamcheck {

// A smaller gain is within the error of the replay.
inline constexpr double kWorthListing = 0.01;

using SharedCandidate = std::shared_ptr<const Candidate>;

// Adds the findings, their joint gains and the verdict to a diagnosis that has its steady state.
Diagnosis rank(const Model& model, Pricer& pricer, const std::vector<SharedCandidate>& candidates,
               Diagnosis start);

}  // namespace streamcheck

#pragma once

// Pricing takes some hundred replays, which is minutes for a very long run. Such a run repeats
// itself, so it is cut into blocks, the blocks are sorted into kinds by how long they took and what
// each cause cost in them, and one block stands for each kind. A block that is like no other
// stands for itself.

#include <span>
#include <vector>

#include "analyzer/candidates.h"

namespace streamcheck {

struct SampleBlock {
  StepId first;
  Model model;
  Int weight = 0;  // how many blocks it stands for
};

// False if the run is short enough to be replayed whole.
bool is_worth_sampling(const Program& program);

// For a run that is worth it.
std::vector<SampleBlock> choose_sample(const Model& model,
                                       std::span<const Candidate* const> candidates);

}  // namespace streamcheck

#pragma once

// Replays sets of fixes. Each set is replayed once, however often it is asked for.

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "analyzer/candidates.h"
#include "analyzer/replay/replay.h"
#include "analyzer/sample.h"

namespace streamcheck {

struct Gain {
  Ns low = 0;
  Ns high = 0;

  Ns least() const { return std::min(low, high); }
  Ns most() const { return std::max(low, high); }
};

// The candidates must outlive the pricer, and stay where they are.
using Fixes = std::vector<const Candidate*>;

// For `count` steps from `first` on.
Edits edits_of(const Fixes& fixes, StepId first, std::size_t count);

class Pricer {
 public:
  // It replays the sample, or else the whole model.
  explicit Pricer(const Model& model, std::span<const SampleBlock> sample = {});
  // One that leaves out what recording cost.
  Pricer without_recorder() const;

  // Replays these side by side, ahead of the questions about them.
  void prepare(const std::vector<Fixes>& sets, std::span<const Estimate> estimates = kEstimates);

  Ns length(const Fixes& fixes, Estimate estimate);
  // What `with` saves over `without`. Never negative.
  Ns saving(const Fixes& with, const Fixes& without, Estimate estimate);
  Gain gain(const Fixes& with, const Fixes& without = {});

 private:
  struct Block {
    const Model* model = nullptr;
    StepId first;
    Int weight = 0;
  };
  using Key = std::tuple<const Block*, Fixes, Estimate>;
  static Key key(const Block& block, Fixes fixes, Estimate estimate);

  const Model& model_;
  std::vector<Block> blocks_;
  bool without_recorder_ = false;
  std::map<Key, Ns> lengths_;
};

}  // namespace streamcheck

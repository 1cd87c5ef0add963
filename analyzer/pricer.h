#pragma once

// Replays sets of fixes. Each set is replayed once, however often it is asked for.

#include <algorithm>
#include <map>
#include <vector>

#include "analyzer/candidates.h"
#include "analyzer/replay/replay.h"

namespace streamcheck {

struct Gain {
  Ns low = 0;
  Ns high = 0;

  Ns least() const { return std::min(low, high); }
  Ns most() const { return std::max(low, high); }
};

// The candidates must outlive the pricer, and stay where they are.
using Fixes = std::vector<const Candidate*>;

class Pricer {
 public:
  // The options' estimate is not used: both are replayed.
  Pricer(const Model& model, const ReplayOptions& options) : model_(model), options_(options) {}

  // Replays these side by side, ahead of the questions about them.
  void prepare(const std::vector<Fixes>& sets);

  const Replay& replayed(const Fixes& fixes, Estimate estimate);
  // What `with` saves over `without`. Never negative.
  Gain gain(const Fixes& with, const Fixes& without = {});

 private:
  using Key = std::pair<Fixes, Estimate>;
  static Key key(Fixes fixes, Estimate estimate);

  const Model& model_;
  ReplayOptions options_;
  std::map<Key, Replay> replays_;
};

}  // namespace streamcheck

#include "analyzer/sample.h"

#include <algorithm>
#include <numeric>

#include "analyzer/replay/excerpt.h"

namespace streamcheck {
namespace {

// Twice what a launch queue holds, so that the pipeline's filling and draining at a block's ends
// is a small part of it.
constexpr std::size_t kBlockSteps = 2048;
constexpr std::size_t kKinds = 40;
// Below this, a sample would save too little to be worth its error.
constexpr std::size_t kFewestBlocks = 2 * kKinds;

// By feature, then by block. All are times, so they can be compared.
using Features = std::vector<std::vector<double>>;

Features measure(const Program& program, std::span<const Candidate* const> candidates,
                 std::size_t blocks) {
  Features features(candidates.size() + 2, std::vector<double>(blocks));
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    features[0][id.value / kBlockSteps] +=
        static_cast<double>(step.gap + program.overheads(id).loading + step.end - step.start);
  }
  for (const Work& work : program.work)
    features[1][work.step.value / kBlockSteps] += static_cast<double>(work.length());
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    for (const Suspect& suspect : candidates[i]->suspects)
      features[i + 2][suspect.step.value / kBlockSteps] += static_cast<double>(suspect.cost);
  }
  return features;
}

class Kind {
 public:
  Kind(const Features& features, std::vector<std::size_t> blocks) : blocks_(std::move(blocks)) {
    for (const std::vector<double>& values : features) {
      double mean = 0;
      double spread = 0;
      for (const std::size_t block : blocks_)
        mean += values[block] / static_cast<double>(blocks_.size());
      for (const std::size_t block : blocks_)
        spread += (values[block] - mean) * (values[block] - mean);
      if (spread > spread_) {
        spread_ = spread;
        widest_ = means_.size();
      }
      means_.push_back(mean);
    }
  }

  // How far off its one block may be for all of them.
  double risk() const {
    return blocks_.size() > 1 ? spread_ * static_cast<double>(blocks_.size()) : -1;
  }
  Int size() const { return std::ssize(blocks_); }

  // Along the feature that varies most. Blocks that are all alike are halved.
  std::pair<Kind, Kind> split(const Features& features) {
    auto middle = std::ranges::stable_partition(blocks_, [&](std::size_t block) {
                    return features[widest_][block] <= means_[widest_];
                  }).begin();
    if (middle == blocks_.begin() || middle == blocks_.end()) middle = blocks_.begin() + size() / 2;
    return {Kind(features, {blocks_.begin(), middle}), Kind(features, {middle, blocks_.end()})};
  }

  std::size_t most_typical(const Features& features) const {
    return std::ranges::min(blocks_, {}, [&](std::size_t block) {
      double distance = 0;
      for (std::size_t i = 0; i < features.size(); ++i)
        distance += (features[i][block] - means_[i]) * (features[i][block] - means_[i]);
      return distance;
    });
  }

 private:
  std::vector<std::size_t> blocks_;
  std::vector<double> means_;
  std::size_t widest_ = 0;
  double spread_ = 0;
};

}  // namespace

bool is_worth_sampling(const Program& program) {
  return program.steps.size() >= kFewestBlocks * kBlockSteps;
}

std::vector<SampleBlock> choose_sample(const Model& model,
                                       std::span<const Candidate* const> candidates) {
  const std::size_t steps = model.program.steps.size();
  std::vector<std::size_t> blocks((steps + kBlockSteps - 1) / kBlockSteps);

  std::iota(blocks.begin(), blocks.end(), 0);
  const Features features = measure(model.program, candidates, blocks.size());
  std::vector kinds{Kind(features, std::move(blocks))};
  while (kinds.size() < kKinds) {
    Kind& riskiest = *std::ranges::max_element(kinds, {}, &Kind::risk);
    auto [one, other] = riskiest.split(features);
    riskiest = std::move(one);
    kinds.push_back(std::move(other));
  }
  std::vector<SampleBlock> sample;
  for (const Kind& kind : kinds) {
    const std::size_t first = kind.most_typical(features) * kBlockSteps;
    sample.push_back({StepId(first),
                      excerpt(model, StepId(first), std::min(kBlockSteps, steps - first)),
                      kind.size()});
  }
  return sample;
}

}  // namespace streamcheck

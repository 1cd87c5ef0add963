#include "analyzer/pricer.h"

#include <algorithm>

#include "analyzer/parallel.h"

namespace streamcheck {
namespace {

// Each replay holds a graph of the whole program, so more would cost more memory than they save
// time.
constexpr std::size_t kMostThreads = 4;

}  // namespace

void Pricer::prepare(const std::vector<Fixes>& sets) {
  std::vector<std::pair<const Key, Replay>*> wanted;
  for (const Fixes& fixes : sets) {
    for (const Estimate estimate : {Estimate::kLow, Estimate::kHigh}) {
      const auto [entry, is_new] = replays_.try_emplace(key(fixes, estimate));
      if (is_new) wanted.push_back(&*entry);
    }
  }
  parallel_for(wanted.size(), kMostThreads, [&](std::size_t index) {
    auto& [key, result] = *wanted[index];
    Edits edits(model_.program.steps.size());
    for (const Candidate* fix : key.first) {
      for (const Suspect& suspect : fix->suspects)
        edits[suspect.step] = edits[suspect.step] | suspect.edits;
    }
    ReplayOptions options = options_;
    options.estimate = key.second;
    result = replay(model_, edits, options);
  });
}

const Replay& Pricer::replayed(const Fixes& fixes, Estimate estimate) {
  prepare({fixes});
  return replays_.at(key(fixes, estimate));
}

Gain Pricer::gain(const Fixes& with, const Fixes& without) {
  prepare({with, without});
  const auto saved = [&](Estimate estimate) {
    return std::clamp<Ns>(replayed(without, estimate).length - replayed(with, estimate).length, 0,
                          model_.program.length);
  };
  return {saved(Estimate::kLow), saved(Estimate::kHigh)};
}

Pricer::Key Pricer::key(Fixes fixes, Estimate estimate) {
  std::ranges::sort(fixes);
  return {std::move(fixes), estimate};
}

}  // namespace streamcheck

#include "analyzer/pricer.h"

#include <algorithm>

#include "analyzer/parallel.h"

namespace streamcheck {

Edits edits_of(const Fixes& fixes, StepId first, std::size_t count) {
  Edits edits(count);
  for (const Candidate* fix : fixes) {
    for (auto suspect = std::ranges::lower_bound(fix->suspects, first, {}, &Suspect::step);
         suspect != fix->suspects.end() && suspect->step.value - first.value < count; ++suspect) {
      Edit& edit = edits[StepId(suspect->step.value - first.value)];
      edit = edit | suspect->edits;
    }
  }
  return edits;
}

void Pricer::prepare(const std::vector<Fixes>& sets, std::span<const Estimate> estimates) {
  std::vector<std::pair<const Key, Ns>*> wanted;
  for (const Fixes& fixes : sets) {
    for (const Estimate estimate : estimates) {
      const auto [entry, is_new] = lengths_.try_emplace(key(fixes, estimate));
      if (is_new) wanted.push_back(&*entry);
    }
  }
  parallel_for(wanted.size(),
               [&](std::size_t i) { wanted[i]->second = replay_length(wanted[i]->first); });
}

Ns Pricer::replay_length(const Key& key) const {
  const auto of = [&](const Model& model, StepId first) {
    return replay(model, edits_of(key.first, first, model.program.steps.size()),
                  {key.second, without_recorder_})
        .length;
  };
  if (sample_.empty()) return of(model_, StepId(0));
  Ns length = 0;
  for (const SampleBlock& block : sample_) length += block.weight * of(block.model, block.first);
  return length;
}

Ns Pricer::length(const Fixes& fixes, Estimate estimate) {
  prepare({fixes}, {&estimate, 1});
  return lengths_.at(key(fixes, estimate));
}

Ns Pricer::saving(const Fixes& with, const Fixes& without, Estimate estimate) {
  return std::clamp<Ns>(length(without, estimate) - length(with, estimate), 0,
                        model_.program.length);
}

Gain Pricer::gain(const Fixes& with, const Fixes& without) {
  prepare({with, without});
  return {saving(with, without, Estimate::kLow), saving(with, without, Estimate::kHigh)};
}

Pricer::Key Pricer::key(Fixes fixes, Estimate estimate) {
  std::ranges::sort(fixes);
  return {std::move(fixes), estimate};
}

}  // namespace streamcheck

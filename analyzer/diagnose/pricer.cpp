#include "analyzer/diagnose/pricer.h"

#include <algorithm>

#include "base/parallel.h"

namespace streamcheck {

namespace {

std::span<const Suspect> suspects_in(const Candidate& fix, HostCallId first, std::size_t count) {
  const auto at = [&](HostCallId call) {
    return std::ranges::lower_bound(fix.suspects, call, {}, &Suspect::call);
  };
  return {at(first), at(HostCallId(first.value + count))};
}

}  // namespace

Edits edits_of(const Fixes& fixes, HostCallId first, std::size_t count) {
  const auto renumbered = [&](HostCallId call) {
    return call && call >= first && call.value - first.value < count
               ? HostCallId(call.value - first.value)
               : HostCallId();
  };
  Edits edits(count);
  for (const Candidate* fix : fixes) {
    for (const Suspect& suspect : suspects_in(*fix, first, count)) {
      Edit edit = suspect.edit;
      edit.target = renumbered(edit.target);
      edits.add(renumbered(suspect.call), edit);
    }
  }
  return edits;
}

Pricer::Pricer(const Model& model, const Parts* parts, std::span<const SampleBlock> sample)
    : model_(model), parts_(parts) {
  for (const SampleBlock& block : sample)
    blocks_.push_back({&block.model, block.first, block.weight, block.part});
  if (sample.empty()) blocks_.push_back({&model, HostCallId(0), 1});
}

Pricer Pricer::untraced() const {
  Pricer other(model_, parts_);
  other.blocks_ = blocks_;
  other.untraced_ = true;
  return other;
}

void Pricer::prepare(const std::vector<Fixes>& sets, std::span<const Estimate> estimates) {
  std::vector<std::pair<const Key, Lengths>*> wanted;
  for (const Block& block : blocks_) {
    for (const Fixes& fixes : sets) {
      for (const Estimate estimate : estimates) {
        const auto [entry, is_new] = lengths_.try_emplace(key(block, fixes, estimate));
        if (is_new) wanted.push_back(&*entry);
      }
    }
  }
  parallel_for(wanted.size(), [&](std::size_t i) {
    const auto& [block, fixes, estimate] = wanted[i]->first;
    const Model& model = *block->model;
    Replay result = replay(model, edits_of(fixes, block->first, model.program.calls.size()),
                           {.estimate = estimate,
                            .without_recorder = untraced_,
                            .keeps_host_work = untraced_ && estimate == Estimate::kLow,
                            .parts = block->part ? nullptr : parts_});
    wanted[i]->second = {result.length, std::move(result.parts)};
  });
}

Ns Pricer::length(const Fixes& fixes, Estimate estimate, PartId part) {
  prepare({fixes}, {&estimate, 1});
  Ns length = 0;
  for (const Block& block : blocks_) {
    if (part && block.part && block.part != part) continue;
    const Lengths& lengths = lengths_.at(key(block, fixes, estimate));
    length += scaled(part && !block.part ? lengths.parts[part] : lengths.whole, block.weight);
  }
  return length;
}

Ns Pricer::saving(const Fixes& with, const Fixes& without, Estimate estimate, PartId part) {
  return std::max<Ns>(0, length(without, estimate, part) - length(with, estimate, part));
}

Gain Pricer::gain(const Fixes& with, const Fixes& without) {
  prepare({with, without});
  return {saving(with, without, Estimate::kLow), saving(with, without, Estimate::kHigh)};
}

Forecast Pricer::forecast(const Fixes& with, const Fixes& without, PartId part) {
  prepare({with, without});
  const Ns now = length(without, Estimate::kLow, part);
  // The two estimates need not agree on the length before.
  const double hoped =
      share(saving(with, without, Estimate::kHigh, part), length(without, Estimate::kHigh, part));
  return {now, {saving(with, without, Estimate::kLow, part), scaled(now, hoped)}};
}

// Most causes are absent from most blocks, which makes many sets of fixes the same there.
Pricer::Key Pricer::key(const Block& block, Fixes fixes, Estimate estimate) {
  std::erase_if(fixes, [&](const Candidate* fix) {
    return suspects_in(*fix, block.first, block.model->program.calls.size()).empty();
  });
  std::ranges::sort(fixes);
  return {&block, std::move(fixes), estimate};
}

}  // namespace streamcheck

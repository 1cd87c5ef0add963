#include "analyzer/ranks/joint_replay.h"

#include <algorithm>

#include "base/statistics.h"

namespace streamcheck {
namespace {

Ns first_origin(std::span<const Party> parties, const Matching& matching) {
  Ns first = std::numeric_limits<Ns>::max();
  for (std::size_t i = 0; i < parties.size(); ++i)
    first = std::min(first, matching.clocks[i](parties[i].origin));
  return first;
}

std::vector<Ns> origins_of(std::span<const Party> parties, const Matching& matching) {
  const Ns first = first_origin(parties, matching);
  std::vector<Ns> origins;
  origins.reserve(parties.size());
  for (std::size_t i = 0; i < parties.size(); ++i)
    origins.push_back(matching.clocks[i](parties[i].origin) - first);
  return origins;
}

// Each party goes through its exchanges in order, until one needs an end that is not known yet.
class JointReplay {
 public:
  JointReplay(std::span<const Party> parties, const Matching& matching, const Staging& staging)
      : parties_(parties),
        matching_(matching),
        staging_(staging),
        origins_(origins_of(parties, matching)),
        transfers_(matching.transfers),
        times_(transfers_.size()),
        removed_(transfers_.size()),
        next_(parties.size()),
        meetings_(matching.members.size()) {
    for (std::size_t i = 0; i < meetings_.size(); ++i)
      meetings_[i].absent = matching.members[i].size();
    for (std::size_t i = 0; i < parties.size(); ++i) outlines_.push_back(&staging.outline(i));
    resize();
  }

  std::vector<Ns> run() && {
    std::vector<std::uint32_t> unfinished;
    for (std::uint32_t i = 0; i < parties_.size(); ++i) unfinished.push_back(i);
    while (!unfinished.empty()) {
      bool moved = false;
      for (const std::uint32_t party : unfinished) moved = advance(party, false) || moved;
      // Parties can wait for each other only if the matching is wrong, or a fix is made by only
      // some.
      if (!moved) advance(unfinished.front(), true);
      std::erase_if(unfinished,
                    [&](std::uint32_t i) { return next_[i] == parties_[i].exchanges.size(); });
    }
    for (std::uint32_t id = 0; id < times_.size(); ++id) times_[id] = end_of(id);
    return std::move(times_);
  }

 private:
  struct Meeting {
    Ns latest = 0;
    std::size_t absent = 0;
  };

  // A kernel's length has its wait in it, so a fix is scaled as on the member that waited least.
  void resize() {
    std::vector<float> factors;
    for (std::size_t party = 0; party < parties_.size(); ++party) {
      for (const Outline::Resize& one : outlines_[party]->resizes) {
        const std::uint32_t id = matching_.firsts[party] + one.exchange;
        factors.resize(times_.size(), 1);
        removed_[id] = one.factor == Outline::Resize::kRemoved;
        if (!removed_[id]) factors[id] = one.factor;
        transfers_[id] += static_cast<Ns>(one.added);
      }
    }
    if (factors.empty()) return;
    std::vector<std::pair<Ns, float>> least(meetings_.size(), {std::numeric_limits<Ns>::max(), 1});
    for (std::uint32_t party = 0, id = 0; party < parties_.size(); ++party) {
      for (const Exchange& exchange : parties_[party].exchanges) {
        const Ns waited = exchange.end - exchange.start - matching_.transfers[id];
        for (const std::uint32_t one : matching_.meetings[id])
          least[one] = std::min(least[one], std::pair(waited, factors[id]));
        ++id;
      }
    }
    for (std::uint32_t id = 0; id < times_.size(); ++id) {
      const auto meetings = matching_.meetings[id];
      const float factor = meetings.empty() ? factors[id] : least[meetings[0]].second;
      transfers_[id] = removed_[id] ? 0 : scaled(transfers_[id], factor);
    }
  }

  bool waits(std::uint32_t id) const {
    return !staging_.alone && matching_.waits[id] && !removed_[id];
  }
  bool has_ended(std::uint32_t id) const {
    return !waits(id) || std::ranges::all_of(matching_.meetings[id], [&](std::uint32_t one) {
      return meetings_[one].absent == 0;
    });
  }
  Ns end_of(std::uint32_t id) const {
    Ns from = times_[id];
    if (waits(id)) {
      for (const std::uint32_t one : matching_.meetings[id])
        from = std::max(from, meetings_[one].latest);
    }
    return from + transfers_[id];
  }

  Loan loan_for(std::uint32_t party, std::uint32_t exchange) const {
    if (!staging_.loans.empty()) {
      const std::vector<Loan>& loans = staging_.loans[party];
      const auto loan = std::ranges::upper_bound(loans, exchange, {}, &Loan::end);
      if (loan != loans.end() && loan->first <= exchange) return *loan;
    }
    return {.lender = party};
  }

  // With `forced`, its next exchange starts whatever has not ended. False if none started.
  bool advance(std::uint32_t party, bool forced) {
    const std::uint32_t first = matching_.firsts[party];
    const std::uint32_t before = next_[party];
    for (std::uint32_t& own = next_[party]; own < parties_[party].exchanges.size();
         ++own, forced = false) {
      const Loan loan = loan_for(party, own);
      Ns start = 0;
      for (const Outline::Link& link : outlines_[loan.lender]->links_of(own + loan.shift)) {
        const Int from = Int{link.from} - loan.shift;
        Ns time = origins_[loan.lender];
        if (link.from != Outline::kOrigin) {
          if (from < 0 || from >= own) continue;
          if (!forced && !has_ended(first + from)) return own > before;
          time = end_of(first + from);
        }
        start = std::max(start, time + static_cast<Ns>(link.lag));
      }
      times_[first + own] = start;
      for (const std::uint32_t one : matching_.meetings[first + own]) {
        if (!removed_[first + own]) meetings_[one].latest = std::max(meetings_[one].latest, start);
        --meetings_[one].absent;
      }
    }
    return next_[party] > before;
  }

  std::span<const Party> parties_;
  const Matching& matching_;
  const Staging& staging_;
  std::vector<const Outline*> outlines_;
  std::vector<Ns> origins_;
  std::vector<Ns> transfers_;
  std::vector<Ns> times_;  // starts, until all are known
  std::vector<bool> removed_;
  std::vector<std::uint32_t> next_;
  std::vector<Meeting> meetings_;
};

}  // namespace

Endings::Endings(std::span<const Party> parties, const Matching& matching, std::vector<Ns> ends)
    : parties_(parties),
      matching_(matching),
      origins_(origins_of(parties, matching)),
      ends_(std::move(ends)) {}

Endings::Endings(std::span<const Party> parties, const Matching& matching)
    : Endings(parties, matching, {}) {
  const Ns first = first_origin(parties, matching);
  for (std::size_t i = 0; i < parties.size(); ++i) {
    for (const Exchange& exchange : parties[i].exchanges)
      ends_.push_back(matching.clocks[i](exchange.end) - first);
  }
}

double Endings::step() const {
  double sum = 0;
  Int count = 0;
  for (std::size_t i = 0; i < parties_.size(); ++i) {
    const Party& party = parties_[i];
    if (party.cuts.empty()) continue;
    sum += static_cast<double>(at(i, party.cuts.back()) - at(i, party.cuts.front())) / party.steps;
    ++count;
  }
  return count > 0 ? sum / static_cast<double>(count) : 0;
}

Endings replay_jointly(std::span<const Party> parties, const Matching& matching,
                       const Staging& staging) {
  return {parties, matching, JointReplay(parties, matching, staging).run()};
}

}  // namespace streamcheck

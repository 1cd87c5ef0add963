#include "analyzer/ranks/lateness.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/statistics.h"

namespace streamcheck {
namespace {

// One of the parties that run the same program.
struct Like {
  std::uint32_t party = 0;
  Int shift = 0;  // from the first one's exchanges to its own
};

bool runs_alike(const Party& first, const Party& other, Int shift) {
  const Int from = std::max<Int>(0, -shift);
  const Int to = std::min(std::ssize(first.kinds), std::ssize(other.kinds) - shift);
  return 2 * (to - from) > std::min(std::ssize(first.kinds), std::ssize(other.kinds)) &&
         std::equal(first.kinds.begin() + from, first.kinds.begin() + to,
                    other.kinds.begin() + from + shift);
}

std::vector<std::vector<Like>> find_likes(std::span<const Party> parties,
                                          const Matching& matching) {
  std::vector<std::vector<std::pair<std::size_t, std::uint32_t>>> seats(parties.size());
  for (std::size_t group = 0; group < matching.fellows.size(); ++group) {
    for (const auto& [party, exchange] : matching.fellows[group])
      seats[party].emplace_back(group, exchange);
  }
  std::vector<std::vector<Like>> all;
  std::vector<bool> placed(parties.size());
  // The first gives the steps, so it is one whose own are the job's.
  std::vector<std::uint32_t> order(parties.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t i) {
    return std::round(std::abs(static_cast<double>(parties[i].cuts.size()) - 1 - parties[i].steps));
  });
  for (const std::uint32_t first : order) {
    if (placed[first] || parties[first].cuts.empty()) continue;
    placed[first] = true;
    std::vector<Like> likes{{first}};
    std::vector<bool> seen(matching.fellows.size());
    for (std::size_t i = 0; i < likes.size(); ++i) {
      const Like known = likes[i];
      for (const auto& [group, exchange] : seats[known.party]) {
        if (seen[group]) continue;
        seen[group] = true;
        for (const auto& [other, own] : matching.fellows[group]) {
          const Int shift = known.shift + own - Int{exchange};
          if (placed[other] || !runs_alike(parties[first], parties[other], shift)) continue;
          placed[other] = true;
          likes.push_back({other, shift});
        }
      }
    }
    if (likes.size() > 1) all.push_back(std::move(likes));
  }
  return all;
}

// The steps of parties that are alike, each as long as it takes with no wait for another.
class Comparison {
 public:
  Comparison(std::span<const Party> parties, std::vector<Like> likes, const Endings& alone)
      : parties_(parties), likes_(std::move(likes)) {
    const Party& first = parties[likes_[0].party];
    std::ranges::copy_if(first.cuts, std::back_inserter(cuts_), [&](std::uint32_t cut) {
      return std::ranges::all_of(likes_, [&](const Like& like) {
        return cut == Outline::kOrigin
                   ? like.shift == 0
                   : cut + like.shift >= 0 &&
                         cut + like.shift < std::ssize(parties[like.party].kinds);
      });
    });
    if (cuts_.size() < 2) cuts_.resize(1);
    steps_ = first.steps * share(count(), std::ssize(first.cuts) - 1);
    totals_.resize(likes_.size());
    lengths_.resize(count());
    for (Int step = 0; step < count(); ++step) {
      for (std::size_t i = 0; i < likes_.size(); ++i) {
        // One that begins its first step after the others is late by that too.
        const auto at = [&](Int which) {
          return cuts_[which] == Outline::kOrigin ? 0 : alone.at(likes_[i].party, cut(i, which));
        };
        totals_[i] += lengths_[step].emplace_back(at(step + 1) - at(step));
      }
      usual_.push_back(median(lengths_[step]));
    }
  }

  // What each step's latest one needs more than the typical one, for a step of the job.
  Ns spread() const {
    Ns sum = 0;
    for (const std::vector<Ns>& lengths : lengths_)
      sum += std::ranges::max(lengths) - median(lengths);
    return count() > 0 ? scaled(sum, 1 / steps_) : 0;
  }
  // A few slow steps in a long run are no pattern.
  bool is_often_uneven(Ns margin, Int fewest_steps) const {
    Int uneven = 0;
    for (Int step = 0; step < count(); ++step)
      uneven += std::ranges::max(lengths_[step]) - usual_[step] > margin ? 1 : 0;
    constexpr Int kOneIn = 5;
    return uneven >= fewest_steps && uneven * kOneIn >= count();
  }
  Int count() const { return std::ssize(cuts_) - 1; }

  // Those that are slow throughout, and account for most of the spread.
  void add_slow(Ns margin, Int fewest_steps, Lateness& found) const {
    if (count() == 0) return;
    const std::size_t typical = typical_of(totals_);
    const Ns least = std::max(margin, spread() / 2);
    for (std::size_t i = 0; i < likes_.size(); ++i) {
      Laggard one = laggard(i, typical, margin);
      one.excess = scaled(totals_[i] - totals_[typical], 1 / steps_);
      if (one.excess <= least || (count() >= fewest_steps && one.late_steps < 2)) continue;
      found.laggards.push_back(one);
      lend(i, typical, 0, parties_[one.party].kinds.size(), found);
    }
  }

  void add_roaming(Ns margin, Lateness& found) const {
    std::vector<Ns> excesses(likes_.size());
    for (Int step = 0; step < count(); ++step) {
      const std::size_t typical = typical_of(lengths_[step]);
      for (std::size_t i = 0; i < likes_.size(); ++i) {
        const Ns excess = lengths_[step][i] - lengths_[step][typical];
        if (excess <= margin) continue;
        excesses[i] += excess;
        lend(i, typical, cut(i, step) + 1, cut(i, step + 1) + 1, found);
      }
    }
    for (std::size_t i = 0; i < likes_.size(); ++i) {
      if (excesses[i] == 0) continue;
      found.laggards.push_back(laggard(i, typical_of(totals_), margin));
      found.laggards.back().excess = scaled(excesses[i], 1 / steps_);
    }
  }

 private:
  std::uint32_t cut(std::size_t like, Int which) const { return cuts_[which] + likes_[like].shift; }
  static std::size_t typical_of(const std::vector<Ns>& lengths) {
    return std::ranges::find(lengths, median(lengths)) - lengths.begin();
  }

  Laggard laggard(std::size_t like, std::size_t typical, Ns margin) const {
    Laggard one{.party = likes_[like].party,
                .typical = likes_[typical].party,
                .steps = count(),
                .span = {cut(like, 0), cut(like, count())},
                .typical_span = {cut(typical, 0), cut(typical, count())},
                .span_steps = steps_};
    for (Int step = 0; step < count(); ++step)
      one.late_steps += lengths_[step][like] - usual_[step] > margin ? 1 : 0;
    return one;
  }

  void lend(std::size_t to, std::size_t from, Int first, Int end, Lateness& found) const {
    const Int shift = likes_[from].shift - likes_[to].shift;
    first = std::max(first, -shift);
    end = std::min(end, std::ssize(parties_[likes_[from].party].kinds) - shift);
    if (first < end) {
      found.loans[likes_[to].party].push_back({static_cast<std::uint32_t>(first),
                                               static_cast<std::uint32_t>(end), likes_[from].party,
                                               shift});
    }
  }

  std::span<const Party> parties_;
  std::vector<Like> likes_;
  std::vector<std::uint32_t> cuts_;  // the first one's, as far as all have them
  double steps_ = 0;
  std::vector<std::vector<Ns>> lengths_;  // by step
  std::vector<Ns> totals_;
  std::vector<Ns> usual_;  // by step
};

}  // namespace

Lateness find_lateness(std::span<const Party> parties, const Matching& matching, double step,
                       const Calibration& calibration) {
  const Endings alone = replay_jointly(
      parties, matching,
      {.outline = [&](std::size_t i) -> const Outline& { return parties[i].unchanged; },
       .alone = true});
  std::vector<Comparison> comparisons;
  for (std::vector<Like>& likes : find_likes(parties, matching))
    comparisons.emplace_back(parties, std::move(likes), alone);
  const auto margin = static_cast<Ns>(step * calibration.late_share);
  Lateness found{.loans = std::vector<std::vector<Loan>>(parties.size())};
  for (const Comparison& one : comparisons) one.add_slow(margin, calibration.fewest_steps, found);
  found.roams = found.laggards.empty();
  for (const Comparison& one : comparisons) {
    if (found.roams && one.is_often_uneven(margin, calibration.fewest_steps) &&
        one.spread() > 2 * margin)
      one.add_roaming(margin, found);
  }
  // One slow step of one rank is no pattern.
  if (found.roams && found.laggards.size() < 2) return {};
  std::ranges::stable_sort(found.laggards, std::greater(), &Laggard::excess);
  return found;
}

}  // namespace streamcheck

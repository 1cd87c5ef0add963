#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>

#include "analyzer/diagnose/diagnosis.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

Fixes without(Fixes fixes, const Candidate* one) {
  std::erase(fixes, one);
  return fixes;
}

Fixes with(Fixes fixes, const Fixes& more) {
  fixes.insert(fixes.end(), more.begin(), more.end());
  return fixes;
}

// Two causes can hide each other: with a sync after each launch, leaving the default stream gains
// nothing until the sync is gone too. So that both are listed, a fix is ranked by the mean of its
// gain alone and of what it adds once all others are made.
Ns worth(Ns alone, Ns marginal) { return std::max(alone, (alone + marginal) / 2); }

// Whether most of the calls that one blames are changed by the other too.
bool is_about_calls_of(const Candidate& one, const Candidate& other) {
  Ns all = 0;
  Ns shared = 0;
  for (const Suspect& suspect : one.suspects) {
    all += suspect.cost;
    if (std::ranges::binary_search(other.suspects, suspect.call, {}, &Suspect::call))
      shared += suspect.cost;
  }
  return 2 * shared > all;
}

// All choices go by the times that the user will measure. The recording's own are added at the end.
class Ranking {
 public:
  Ranking(const Model& model, const Loops& loops, Pricer& pricer,
          const std::vector<SharedCandidate>& candidates)
      : model_(model),
        calibration_(model.calibration()),
        result_{.loops = loops},
        traced_(pricer),
        untraced_(pricer.untraced()) {
    for (const SharedCandidate& candidate : candidates) {
      (is_set_up(candidate.get()) ? set_up_ : fixes_).push_back(keep(candidate));
      if (is_set_up(candidate.get())) result_.set_up.push_back(candidate);
    }
  }

  Diagnosis run() && {
    drop_worthless();
    split_by_sites();
    drop_worthless();
    drop_duplicates();
    add_findings();
    order_as_they_must_be_done();
    add_verdict();
    add_recorded_gains();
    return std::move(result_);
  }

 private:
  const Candidate* keep(const SharedCandidate& candidate) {
    return (candidates_[candidate.get()] = candidate).get();
  }

  bool is_set_up(const Candidate* fix) const {
    const Loops& loops = result_.loops;
    return fix->paid_once && loops.repeats &&
           (fix->cause->once != Once::kWork || !loops.mostly_outside);
  }
  PartId part(const Candidate* fix) const { return result_.part_of(fix->phase); }
  // A long set-up must not make a loop's problems look small.
  Fixes baseline(const Candidate* fix) const { return fix->paid_once ? Fixes() : set_up_; }
  Fixes all() const { return with(set_up_, fixes_); }

  Forecast alone(const Candidate* fix) {
    return untraced_.forecast(with(baseline(fix), {fix}), baseline(fix), part(fix));
  }
  Forecast marginal(const Candidate* fix) {
    return untraced_.forecast(with(without(all(), fix), {fix}), without(all(), fix), part(fix));
  }
  Forecast value(const Candidate* fix) {
    const Forecast own = alone(fix);
    const Gain added = marginal(fix).gain;
    return {own.length, {worth(own.gain.low, added.low), worth(own.gain.high, added.high)}};
  }
  bool is_worth_listing(const Candidate* fix) {
    return value(fix).most_share() >=
           (fix->cause->is_rewrite ? calibration_.worth_fixing : calibration_.worth_listing);
  }

  void prepare_values(const Fixes& fixes) {
    std::vector<Fixes> sets{all()};
    for (const Candidate* fix : fixes) {
      sets.push_back(with(baseline(fix), {fix}));
      sets.push_back(without(all(), fix));
    }
    untraced_.prepare(sets);
  }

  void drop_worthless() {
    prepare_values(fixes_);
    Fixes kept;
    std::ranges::copy_if(fixes_, std::back_inserter(kept),
                         [&](const Candidate* fix) { return is_worth_listing(fix); });
    fixes_ = std::move(kept);
  }

  void split_by_sites() {
    Fixes split;
    for (const Candidate* whole : fixes_) {
      std::vector<Candidate> made = split_by_site(model_, *whole);
      Fixes parts;
      if (made.size() > 1) {
        for (Candidate& one : made)
          parts.push_back(keep(std::make_shared<Candidate>(std::move(one))));
      }
      split = with(std::move(split), adds_up(parts, whole) ? parts : Fixes{whole});
    }
    fixes_ = std::move(split);
  }

  bool adds_up(const Fixes& parts, const Candidate* whole) {
    std::vector<Fixes> sets;
    for (const Candidate* one : parts) sets.push_back(with(baseline(whole), {one}));
    untraced_.prepare(sets);
    const auto is_sum = [&](Ns sum, Ns joint) {
      return share(std::abs(sum - joint), joint) <= calibration_.additive_error;
    };
    Ns sum = 0;
    for (const Candidate* one : parts) sum += alone(one).gain.most();
    if (sum == 0 || !is_sum(sum, alone(whole).gain.most())) return false;
    // Sites can hide each other only once another cause is gone, as syncs do among slow launches.
    const Fixes others = without(all(), whole);
    for (Fixes& set : sets) set = with(others, {set.back()});
    untraced_.prepare(sets);
    sum = 0;
    for (const Fixes& set : sets) sum += untraced_.forecast(set, others, part(whole)).gain.most();
    return is_sum(sum, marginal(whole).gain.most()) ||
           2 * marginal(whole).gain.most() < alone(whole).gain.most();
  }

  // That the fix can be made as it is priced.
  double chance_of(const Candidate& fix) const {
    const auto defers_result = [&](const Suspect& suspect) {
      return has(suspect.edit.changes, Change::kReadLater);
    };
    // A pageable copy holds its thread on any stream, so it overlaps only what was issued before.
    const auto moves_pageable = [&](const Suspect& suspect) {
      const Operation* op = model_.program.sole_op(model_.program.calls[suspect.call]);
      return suspect.edit.changes == Change::kCopyStream && op != nullptr &&
             op->host_memory == MemoryKind::kPageable;
    };
    // PyTorch's profiler makes launches look slower than they are.
    const bool inflated =
        model_.trace().evidence.between_calls == Evidence::BetweenCalls::kOperators &&
        has(fix.suspects.front().edit.changes, Change::kInGraph);
    const bool doubtful = inflated || std::ranges::any_of(fix.suspects, defers_result) ||
                          std::ranges::any_of(fix.suspects, moves_pageable);
    return doubtful ? calibration_.deferrable_share : 1;
  }

  // What recurs comes before what is paid once, and what is worth fixing before both.
  void sort_by_value(Fixes& fixes) {
    prepare_values(fixes);
    std::map<const Candidate*, std::tuple<bool, bool, Ns>> ranks;
    for (const Candidate* fix : fixes) {
      const Forecast own = value(fix);
      const bool matters = !is_set_up(fix) && own.most_share() >= calibration_.worth_fixing;
      ranks[fix] = {matters, matters && !fix->paid_once && result_.loops.repeats,
                    scaled(own.gain.low + own.gain.high, chance_of(*fix))};
    }
    std::ranges::stable_sort(fixes, std::greater(),
                             [&](const Candidate* fix) { return ranks[fix]; });
  }

  // One problem is one finding. A lesser fix for the same calls goes, unless it adds to the better.
  void drop_duplicates() {
    sort_by_value(fixes_);
    Fixes kept;
    for (const Candidate* fix : fixes_) {
      const auto outdoes = [&](const Candidate* better) {
        if (!is_about_calls_of(*fix, *better)) return false;
        const Fixes before = with(baseline(fix), {better});
        const Ns added = untraced_.forecast(with(before, {fix}), before, part(fix)).gain.most();
        return share(added, alone(fix).length) < calibration_.worth_fixing &&
               2 * added < value(fix).gain.most();
      };
      const auto includes = [&](const Candidate* better) {
        return better->cause->name == fix->cause->small_part_of && better->phase == fix->phase &&
               value(fix).most_share() < 2 * calibration_.worth_fixing;
      };
      if (std::ranges::none_of(kept, outdoes) && std::ranges::none_of(kept, includes))
        kept.push_back(fix);
    }
    fixes_ = std::move(kept);
  }

  // It drops no wait for the GPU, or only puts off reading a value. Long host work after any other
  // sync is likely to be on what that waited for.
  bool is_small_change(const Candidate& fix) const {
    return std::ranges::all_of(fix.suspects, [&](const Suspect& suspect) {
      if (suspect.part_of || is_about_gap(suspect.edit.changes)) return true;
      const WorkId awaited = model_.observed.calls.get(suspect.call).work;
      return has(suspect.edit.changes, Change::kReadLater) &&
             (!awaited || model_.program.op(awaited).bytes <= calibration_.readback_bytes);
    });
  }

  void put_smaller_changes_first(Fixes& fixes) {
    for (auto larger = fixes.begin(); larger != fixes.end(); ++larger) {
      const Candidate* fix = *larger;
      const auto smaller = std::find_if(larger + 1, fixes.end(), [&](const Candidate* other) {
        if (other->cause->name != fix->cause->gives_way_to || other->phase != fix->phase ||
            other->paid_once != fix->paid_once || !is_small_change(*other))
          return false;
        const Fixes before = with(baseline(fix), {other});
        const Ns left = untraced_.forecast(with(before, {fix}), before, part(fix)).gain.most();
        return 2 * left < alone(fix).gain.most();
      });
      if (smaller != fixes.end()) std::rotate(larger, smaller, smaller + 1);
    }
  }

  // The other cause with whose fix this one gains most.
  std::string_view hider(const Candidate* fix) {
    std::string_view cause;
    Ns best = -1;
    for (const Candidate* other : without(is_set_up(fix) ? all() : fixes_, fix)) {
      const Fixes before = with(baseline(fix), {other});
      const Ns added = untraced_.forecast(with(before, {fix}), before, part(fix)).gain.most();
      if (added > best) {
        best = added;
        cause = other->cause->name;
      }
    }
    return cause;
  }

  void add_findings() {
    Fixes listed = fixes_;
    Fixes set_up = set_up_;
    std::erase_if(set_up, [](const Candidate* fix) { return fix->cause->once == Once::kFixed; });
    prepare_values(set_up);
    std::ranges::copy_if(set_up, std::back_inserter(listed),
                         [&](const Candidate* fix) { return is_worth_listing(fix); });
    sort_by_value(listed);
    put_smaller_changes_first(listed);
    for (const Candidate* fix : listed) {
      Finding finding = describe(model_, result_.loops, *fix, listed);
      finding.fix = candidates_.at(fix);
      finding.is_set_up = is_set_up(fix);
      finding.alone = alone(fix);
      finding.after_others = marginal(fix);
      finding.hidden_by = finding.advice.after;
      if (finding.hidden_by.empty() &&
          finding.after_others.gain.most() > 2 * finding.alone.gain.most())
        finding.hidden_by = hider(fix);
      result_.findings.push_back(std::move(finding));
    }
  }

  void order_as_they_must_be_done() {
    std::vector<Finding>& findings = result_.findings;
    for (auto later = findings.begin(); later != findings.end(); ++later) {
      const auto needs = [&](const Finding& other) {
        return !later->is_set_up && !other.is_set_up && other.cause == later->hidden_by;
      };
      const auto first = std::ranges::find_if(findings, needs);
      if (first != findings.end() && first > later &&
          (first->hidden_by.empty() || !later->advice.after.empty()))
        std::rotate(later, first, first + 1);
    }
  }

  // Fixes can get in each other's way, but nobody has to apply them all.
  Forecast best_of(const Fixes& fixes, const Fixes& before, PartId on) {
    Forecast best = untraced_.forecast(with(before, fixes), before, on);
    for (const Candidate* fix : fixes) {
      const Gain own = untraced_.forecast(with(before, {fix}), before, on).gain;
      best.gain = {std::max(best.gain.low, own.low), std::max(best.gain.high, own.high)};
    }
    return best;
  }

  Forecast outlook(PhaseId scope) {
    const bool once = !scope && std::ranges::any_of(fixes_, &Candidate::paid_once);
    return best_of(fixes_, once ? Fixes() : set_up_, result_.part_of(scope));
  }

  void add_verdict() {
    const auto first = std::ranges::find_if(result_.findings, &Finding::sets_verdict);
    result_.scope = result_.loops.main;
    if (first != result_.findings.end() &&
        outlook(first->phase).most_share() >= calibration_.worth_fixing)
      result_.scope = first->phase;
    result_.forecast = outlook(result_.scope);
    result_.serialized = result_.forecast.most_share() >= calibration_.worth_fixing;
    result_.whole_run = untraced_.forecast(fixes_, {}, {});
    for (const Phase& phase : result_.loops.phases) {
      result_.phases.add(phase.loop ? best_of(fixes_, set_up_, phase.part)
                                    : untraced_.forecast(all(), {}, phase.part));
    }
    const PartId scope = result_.part_of(result_.scope);
    result_.traced_scope = traced_.length({}, Estimate::kLow, scope);
    result_.untraced_scope = untraced_.length({}, Estimate::kLow, scope);
  }

  void add_recorded_gains() {
    Fixes listed;
    std::vector<Fixes> sets;
    for (const Finding& finding : result_.findings) {
      listed.push_back(finding.fix.get());
      sets.push_back({finding.fix.get()});
    }
    traced_.prepare(sets);
    for (Fixes& set : sets) set = without(listed, set.front());
    traced_.prepare(sets, std::array{Estimate::kLow});
    result_.recorder_cost =
        std::max<Ns>(0, traced_.length({}, Estimate::kLow) - untraced_.length({}, Estimate::kLow));
    const bool heavy = share(result_.traced_scope - result_.untraced_scope, result_.traced_scope) >
                       calibration_.heavy_recorder;
    for (Finding& finding : result_.findings) {
      const Candidate* fix = finding.fix.get();
      finding.gain = traced_.gain({fix});
      finding.marginal_gain = traced_.saving(listed, without(listed, fix), Estimate::kLow);
      if (const Loop* loop = result_.loop_of(fix->phase))
        finding.gain_per_step =
            traced_.saving({fix}, {}, Estimate::kLow, part(fix)) / loop->steady_in_run();
      if (heavy) {
        finding.gain_without_recorder =
            untraced_.saving(with(baseline(fix), {fix}), baseline(fix),
                             finding.advice.upper_bound ? Estimate::kHigh : Estimate::kLow);
      }
    }
    const auto joint = [&](const Fixes& fixes) {
      Gain best = traced_.gain(fixes);
      for (const Candidate* fix : fixes) {
        const Gain own = traced_.gain({fix});
        best = {std::max(best.low, own.low), std::max(best.high, own.high)};
      }
      return best;
    };
    result_.combined = joint(listed);
    result_.decisive = joint(fixes_);
  }

  const Model& model_;
  const Calibration& calibration_;
  Diagnosis result_;
  Pricer& traced_;
  Pricer untraced_;
  std::map<const Candidate*, SharedCandidate> candidates_;
  Fixes set_up_;
  Fixes fixes_;  // those that set the verdict
};

}  // namespace

Diagnosis rank(const Model& model, const Loops& loops, Pricer& pricer,
               const std::vector<SharedCandidate>& candidates) {
  return Ranking(model, loops, pricer, candidates).run();
}

}  // namespace streamcheck

#include "analyzer/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <map>

#include "analyzer/graph/blame.h"
#include "analyzer/statistics.h"
#include "analyzer/wording.h"

namespace streamcheck {
namespace {

// A smaller gain is within the error of the replay.
constexpr double kWorthListing = 0.01;
// Past these, the reader is told that the replay is off, or that recording weighed on the run.
constexpr double kRoughReplay = 0.05;
constexpr double kHeavyRecorder = 0.05;
// Gains add up, near enough, if their sum is within this of the joint gain.
constexpr double kAdditive = 0.2;

Fixes without(Fixes fixes, const Candidate* one) {
  std::erase(fixes, one);
  return fixes;
}

std::vector<Fixes> each_alone(const Fixes& fixes) {
  std::vector<Fixes> sets;
  for (const Candidate* fix : fixes) sets.push_back({fix});
  return sets;
}

// A sample cannot see gains that span its blocks. It is used only if what it misses of the gain of
// all fixes is too small to be listed, or is no more of that gain than a rough replay is off by.
bool is_faithful(Ns sampled_gain, Ns whole_gain, Ns length) {
  const Ns error = std::abs(sampled_gain - whole_gain);
  return share(error, length) <= kWorthListing ||
         (whole_gain > 0 && share(error, whole_gain) <= kRoughReplay);
}

StepId warm_up_end(const Diagnosis& diagnosis) {
  return diagnosis.steps ? diagnosis.steps->first : StepId(0);
}

// A hidden cause is worth the mean of what it gains alone and what it adds to the rest.
Ns worth(Ns alone, Ns marginal) { return std::max(alone, (alone + marginal) / 2); }

using Shared = std::shared_ptr<const Candidate>;

// Prices candidates, and makes findings of those that are worth it.
class Ranking {
 public:
  // `result` has the steady state already.
  Ranking(const Model& model, std::span<const SampleBlock> sample,
          const std::vector<Shared>& candidates, Diagnosis result)
      : model_(model),
        result_(std::move(result)),
        pricer_(model, sample, /*without_recorder=*/false),
        untraced_(model, sample, /*without_recorder=*/true) {
    for (const Shared& candidate : candidates) fixes_.push_back(keep(candidate));
  }

  Pricer& pricer() { return pricer_; }

  Diagnosis run() {
    // Long set-up must not make a loop's problems look small.
    result_.steady_length = model_.program.length -
                            pricer_.saving(select(fixes_, /*wanted=*/false), {}, Estimate::kLow);
    drop_worthless();
    split_by_sites();
    drop_worthless();
    add_findings();
    add_verdict();
    return std::move(result_);
  }

 private:
  const Candidate* keep(const Shared& candidate) {
    return (candidates_[candidate.get()] = candidate).get();
  }

  bool decisive(const Candidate* fix) const { return !result_.steady || !fix->paid_once; }
  Fixes select(Fixes fixes, bool wanted) const {
    std::erase_if(fixes, [&](const Candidate* fix) { return decisive(fix) != wanted; });
    return fixes;
  }
  double share_of_run(const Candidate* fix, Ns gain) const {
    return share(gain, decisive(fix) ? result_.steady_length : model_.program.length);
  }

  Gain marginal(const Candidate* fix) { return pricer_.gain(fixes_, without(fixes_, fix)); }
  Gain value(const Candidate* fix) {
    const Gain alone = pricer_.gain({fix});
    const Gain added = marginal(fix);
    return {worth(alone.low, added.low), worth(alone.high, added.high)};
  }

  void prepare_values() {
    std::vector<Fixes> sets{fixes_};
    for (const Candidate* fix : fixes_) {
      sets.push_back({fix});
      sets.push_back(without(fixes_, fix));
    }
    pricer_.prepare(sets);
  }

  void drop_worthless() {
    prepare_values();
    Fixes kept;
    for (const Candidate* fix : fixes_) {
      if (share_of_run(fix, value(fix).most()) >= kWorthListing) kept.push_back(fix);
    }
    fixes_ = std::move(kept);
  }

  void split_by_sites() {
    Fixes split;
    for (const Candidate* whole : fixes_) {
      std::vector<Candidate> made = split_by_site(model_, *whole);
      Fixes parts;
      if (made.size() > 1) {
        for (Candidate& part : made)
          parts.push_back(keep(std::make_shared<Candidate>(std::move(part))));
      }
      if (!adds_up(parts, whole)) parts = {whole};
      split.insert(split.end(), parts.begin(), parts.end());
    }
    fixes_ = std::move(split);
  }

  bool adds_up(const Fixes& parts, const Candidate* whole) {
    const std::vector<Fixes> sets = each_alone(parts);
    pricer_.prepare(sets);
    Ns sum = 0;
    for (const Fixes& set : sets) sum += pricer_.gain(set).most();
    const Ns joint = pricer_.gain({whole}).most();
    // A cause that another one hides shows nothing of how its sites add up.
    return sum > 0 && 2 * joint >= marginal(whole).most() &&
           share(std::abs(sum - joint), joint) <= kAdditive;
  }

  // The other cause with whose fix this one gains most.
  std::string_view hider(const Candidate* fix) {
    std::string_view cause;
    Ns best = -1;
    for (const Candidate* other : without(fixes_, fix)) {
      if (const Ns added = pricer_.gain({fix, other}, {other}).most(); added > best) {
        best = added;
        cause = other->cause->name;
      }
    }
    return cause;
  }

  void add_findings() {
    const auto rank = [&](const Candidate* fix) {
      const Gain worth = value(fix);
      return std::pair(decisive(fix) && share_of_run(fix, worth.most()) >= kWorthFixing,
                       worth.low + worth.high);
    };
    Fixes ranked = fixes_;
    std::ranges::stable_sort(ranked, std::greater(), rank);

    result_.recorder_cost =
        std::max<Ns>(0, pricer_.length({}, Estimate::kLow) - untraced_.length({}, Estimate::kLow));
    const bool heavy_recorder =
        share(result_.recorder_cost, model_.program.length) > kHeavyRecorder;
    if (heavy_recorder) untraced_.prepare(each_alone(fixes_), std::array{Estimate::kLow});
    for (const Candidate* fix : ranked) {
      Finding finding = describe(model_, *fix, warm_up_end(result_));
      finding.fix = candidates_.at(fix);
      finding.gain = pricer_.gain({fix});
      finding.marginal = marginal(fix);
      if (finding.marginal.most() > 2 * finding.gain.most()) finding.hidden_by = hider(fix);
      if (heavy_recorder)
        finding.gain_without_recorder = untraced_.saving({fix}, {}, Estimate::kLow);
      result_.findings.push_back(std::move(finding));
    }
  }

  // Fixes can get in each other's way, but nobody has to apply them all.
  Gain joint_gain(const Fixes& fixes) {
    Gain best = pricer_.gain(fixes);
    for (const Candidate* fix : fixes) {
      const Gain alone = pricer_.gain({fix});
      best = {std::max(best.low, alone.low), std::max(best.high, alone.high)};
    }
    return best;
  }

  void add_verdict() {
    result_.combined = joint_gain(fixes_);
    result_.decisive = joint_gain(select(fixes_, /*wanted=*/true));
    result_.serialized = share(result_.decisive.most(), result_.steady_length) >= kWorthFixing;
  }

  const Model& model_;
  Diagnosis result_;
  Pricer pricer_;
  Pricer untraced_;
  std::map<const Candidate*, Shared> candidates_;
  Fixes fixes_;
};

void add_caveats(const Model& model, Diagnosis& result) {
  for (const Cause* cause : all_causes()) {
    const std::string_view lack = cause->lacks != nullptr ? cause->lacks(model) : "";
    if (!lack.empty()) result.not_checked.push_back({cause->name, lack});
  }
  const Ns length = model.program.length;
  if (share(std::abs(result.replay - length), length) > kRoughReplay) {
    result.warnings.push_back(fmt::format(
        "the gains are rough: replayed unchanged, this run takes {} where it really took {}",
        duration_text(result.replay), duration_text(length)));
  }
  const auto uncalled = std::ranges::count_if(
      model.program.work, [&](const Work& one) { return !model.trace().ops[one.op].call; });
  if (uncalled > 0) {
    result.warnings.push_back(
        fmt::format("{} no record of the call that issued them, so their waits are inferred",
                    count_text(uncalled, "operation has", "operations have")));
  }
}

}  // namespace

Diagnosis diagnose(const Model& model, const DiagnosisOptions& options) {
  auto blame = std::async(std::launch::async, [&] { return Blame(model).totals(); });
  Diagnosis start{.steps = options.find_steps ? find_steady_state(model) : std::nullopt};
  start.steady = start.steps || repeats_itself(model);
  std::vector<Shared> candidates;
  Fixes all;
  for (Candidate& candidate : find_candidates(model, warm_up_end(start)))
    all.push_back(candidates.emplace_back(std::make_shared<Candidate>(std::move(candidate))).get());
  const Blame::Totals totals = blame.get();
  start.waits = totals.by_reason;
  start.unexplained = totals.unexplained;

  const WorkId steady_from =
      start.steps ? model.program.steps[start.steps->first].first_work : WorkId();
  const auto replay_whole = [&](const Fixes& fixes) {
    return replay(model, edits_of(fixes, StepId(0), model.program.steps.size()),
                  {.use_from = steady_from});
  };
  std::optional<Diagnosis> result;
  if (const auto sample = options.exact ? std::vector<SampleBlock>() : choose_sample(model, all);
      !sample.empty()) {
    auto whole = std::async(std::launch::async,
                            [&] { return std::array{replay_whole({}), replay_whole(all)}; });
    Ranking ranking(model, sample, candidates, start);
    const Ns sampled_gain = ranking.pricer().saving(all, {}, Estimate::kLow);
    Diagnosis sampled = ranking.run();
    const auto [unedited, fixed] = whole.get();
    if (is_faithful(sampled_gain, unedited.length - fixed.length, model.program.length)) {
      sampled.replay = unedited.length;
      sampled.limits = find_limits(model, fixed);
      sampled.priced_share = 0;
      for (const SampleBlock& block : sample)
        sampled.priced_share += share(static_cast<Ns>(block.model.program.steps.size()),
                                      static_cast<Ns>(model.program.steps.size()));
      result = std::move(sampled);
    }
  }
  if (!result) {
    Ranking ranking(model, {}, candidates, start);
    result = ranking.run();
    result->replay = ranking.pricer().length({}, Estimate::kLow);
    Fixes kept;
    for (const Finding& finding : result->findings) kept.push_back(finding.fix.get());
    result->limits = find_limits(model, replay_whole(kept));
  }
  add_caveats(model, *result);
  return std::move(*result);
}

}  // namespace streamcheck

#include "analyzer/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <tuple>

#include "analyzer/graph/blame.h"
#include "analyzer/statistics.h"
#include "analyzer/wording.h"
#include "trace/error.h"

namespace streamcheck {
namespace {

// A smaller gain is within the error of the replay.
constexpr double kWorthListing = 0.01;
// A smaller one is within the run-to-run noise of most programs: not worth calling them serialized.
constexpr double kWorthFixing = 0.05;
// Past these, the reader is told that the replay is off, or that recording weighed on the run.
constexpr double kRoughReplay = 0.05;
constexpr double kHeavyRecorder = 0.05;
// Gains add up, near enough, if their sum is within this of the joint gain.
constexpr double kAdditive = 0.2;

Fixes without(Fixes fixes, const Candidate* one) {
  std::erase(fixes, one);
  return fixes;
}

// A hidden cause is worth the mean of what it gains alone and what it adds to the rest.
Ns worth(Ns alone, Ns marginal) { return std::max(alone, (alone + marginal) / 2); }

// One line can reach CUDA in several ways, but to a reader it is one place.
Table<SiteId, SiteId> sites_by_line(const Trace& trace) {
  using Text = std::string_view;
  std::map<std::tuple<Text, Int, Text, Int, Text, bool>, SiteId> first;
  Table<SiteId, SiteId> alike;
  for (const SiteId id : trace.sites.ids()) {
    const Site& site = trace.sites[id];
    alike.add(
        first
            .try_emplace(
                {site.file, site.line, site.function, site.offset, site.library, site.backward}, id)
            .first->second);
  }
  return alike;
}

Finding describe(const Model& model, const Candidate& candidate, StepId warm_up_end) {
  Case found{.model = model, .suspects = candidate.suspects, .worst = {}};
  std::map<SiteId, SiteUse> sites;
  const Table<SiteId, SiteId> first_alike = sites_by_line(model.trace());
  const auto site_id = [&](const Suspect& suspect) {
    const CallId call = model.program.steps[suspect.step].call;
    const SiteId site = call ? model.trace().calls[call].site : SiteId();
    return site ? first_alike[site] : site;
  };
  for (const Suspect& suspect : candidate.suspects) {
    if (suspect.part_of) continue;
    ++found.calls;
    found.cost += suspect.cost;
    SiteUse& use = sites[site_id(suspect)];
    use = {site_id(suspect), use.calls + 1, use.cost + suspect.cost};
  }
  Finding finding{
      .cause = candidate.cause->name, .paid_once = candidate.paid_once, .calls = found.calls};
  for (const auto& [id, use] : sites) finding.sites.push_back(use);
  std::ranges::stable_sort(finding.sites, std::greater(), &SiteUse::cost);

  // The evidence is about the site that is shown first, and past the warm-up if it can be. Of
  // instances that are alike, the earliest.
  Ns worst = -1;
  for (const Suspect& suspect : candidate.suspects) {
    if (suspect.part_of || site_id(suspect) != finding.sites.front().site) continue;
    const bool first_steady =
        !candidate.paid_once && found.worst < warm_up_end && suspect.step >= warm_up_end;
    if (!first_steady && suspect.cost <= worst + worst / 4) continue;
    worst = suspect.cost;
    found.worst = suspect.step;
  }
  std::erase_if(finding.sites, [](const SiteUse& use) { return !use.site; });
  finding.advice = candidate.cause->advise(found);
  return finding;
}

class Diagnoser {
 public:
  Diagnoser(const Model& model, bool find_steps)
      : model_(model),
        result_{.steps = find_steps ? find_steady_state(model) : std::nullopt},
        pricer_(model,
                {.use_from = result_.steps ? model.program.steps[result_.steps->first].first_work
                                           : WorkId()}) {
    result_.steady = result_.steps || repeats_itself(model);
    for (Candidate& candidate : find_candidates(model, warm_up_end())) {
      fixes_.push_back(keep(std::move(candidate)));
    }
  }

  Diagnosis run() && {
    result_.replay = pricer_.replayed({}, Estimate::kLow).length;
    // Long set-up must not make a loop's problems look small.
    steady_length_ = model_.program.length - pricer_.gain(select(fixes_, /*wanted=*/false)).low;
    drop_worthless();
    split_by_sites();
    drop_worthless();
    add_findings();
    add_verdict();
    add_caveats();
    return std::move(result_);
  }

 private:
  StepId warm_up_end() const { return result_.steps ? result_.steps->first : StepId(0); }

  const Candidate* keep(Candidate candidate) {
    return &candidates_.emplace_back(std::move(candidate));
  }

  bool decisive(const Candidate* fix) const { return !result_.steady || !fix->paid_once; }
  Fixes select(Fixes fixes, bool wanted) const {
    std::erase_if(fixes, [&](const Candidate* fix) { return decisive(fix) != wanted; });
    return fixes;
  }
  double share_of_run(const Candidate* fix, Ns gain) const {
    return share(gain, decisive(fix) ? steady_length_ : model_.program.length);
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
        for (Candidate& part : made) parts.push_back(keep(std::move(part)));
      }
      if (!adds_up(parts, whole)) parts = {whole};
      split.insert(split.end(), parts.begin(), parts.end());
    }
    fixes_ = std::move(split);
  }

  bool adds_up(const Fixes& parts, const Candidate* whole) {
    std::vector<Fixes> sets;
    for (const Candidate* part : parts) sets.push_back({part});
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

    Pricer untraced(model_, {.without_recorder = true});
    result_.recorder_cost =
        std::max<Ns>(0, result_.replay - untraced.replayed({}, Estimate::kLow).length);
    for (const Candidate* fix : ranked) {
      Finding finding = describe(model_, *fix, warm_up_end());
      finding.gain = pricer_.gain({fix});
      finding.marginal = marginal(fix);
      if (finding.marginal.most() > 2 * finding.gain.most()) finding.hidden_by = hider(fix);
      if (share(result_.recorder_cost, model_.program.length) > kHeavyRecorder) {
        finding.gain_without_recorder = untraced.gain({fix}).low;
      }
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
    result_.serialized = share(result_.decisive.most(), steady_length_) >= kWorthFixing;
    result_.limits = find_limits(model_, pricer_.replayed(fixes_, Estimate::kLow));
  }

  void add_caveats() {
    const Blame::Totals blame = Blame(model_).totals();
    result_.waits = blame.by_reason;
    result_.unexplained = blame.unexplained;
    for (const Cause* cause : all_causes()) {
      const std::string_view lack = cause->lacks != nullptr ? cause->lacks(model_) : "";
      if (!lack.empty()) result_.not_checked.push_back({cause->name, lack});
    }
    const Ns length = model_.program.length;
    if (share(std::abs(result_.replay - length), length) > kRoughReplay) {
      result_.warnings.push_back(fmt::format(
          "the gains are rough: replayed unchanged, this run takes {} where it really took {}",
          duration_text(result_.replay), duration_text(length)));
    }
    const auto& work = model_.program.work;
    const auto uncalled = std::ranges::count_if(
        work, [&](const Work& one) { return !model_.trace().ops[one.op].call; });
    if (uncalled > 0) {
      result_.warnings.push_back(
          fmt::format("{} no record of the call that issued them, so their waits are inferred",
                      count_text(uncalled, "operation has", "operations have")));
    }
  }

  const Model& model_;
  Diagnosis result_;
  Pricer pricer_;
  std::deque<Candidate> candidates_;
  Fixes fixes_;
  Ns steady_length_ = 0;
};

}  // namespace

Diagnosis diagnose(const Trace& trace, const Window& window) {
  if (std::ranges::none_of(trace.ops,
                           [](const Operation& op) { return static_cast<bool>(op.call); })) {
    throw Error(
        "the trace has GPU work but none of the calls that issued it, so its waits cannot be "
        "explained",
        "record it again with CUDA API tracing on; without --why-serialized you get its overlap "
        "figures");
  }
  const Model model = build_model(trace, window);
  return Diagnoser(model, /*find_steps=*/window.steps.empty()).run();
}

}  // namespace streamcheck

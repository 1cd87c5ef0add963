#include "analyzer/diagnose/candidates.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "analyzer/causes/patterns.h"
#include "base/parallel.h"

namespace streamcheck {
namespace {

// Each costs replays, and a reader can act on only so many.
constexpr std::size_t kSitesPriced = 4;

const HostCall& anchor(const Model& model, const Suspect& suspect) {
  return model.program.calls[suspect.shown()];
}

// Tells what recurs from what is paid once. In a loop of several steps, a line recurs if it has a
// suspect in two steady ones. Where no steps are known, a launch between two suspects has to do.
class Recurrences {
 public:
  Recurrences(const Model& model, const Loops& loops)
      : model_(model), loops_(loops), kernels_before_(model.program.work.size() + 1) {
    for (const WorkId id : model.program.work.ids()) {
      const bool kernel = model.program.op(id).kind == OpKind::kKernel;
      kernels_before_[id.value + std::size_t{1}] = kernels_before_[id.value] + (kernel ? 1 : 0);
    }
  }

  // One for each phase, and last the one that is paid once. Some are empty.
  std::vector<Candidate> sort(const Cause& cause, std::vector<Suspect> suspects) const {
    std::vector<Candidate> sorted;
    if (cause.recurrence == Recurrence::kAlways || cause.recurrence == Recurrence::kInLoopsIfAny) {
      sorted.push_back(as_one(cause, std::move(suspects)));
      return sorted;
    }
    for (const PhaseId id : loops_.phases.ids())
      sorted.push_back({.cause = &cause, .phase = loops_.phases[id].loop ? id : PhaseId()});
    Candidate& once = sorted.emplace_back(Candidate{.cause = &cause, .paid_once = true});

    const std::map<Place, Occurrences> places = count(suspects);
    for (const Suspect& suspect : suspects) {
      const Suspect& shown =
          suspect.part_of ? *std::ranges::lower_bound(suspects, suspect.part_of, {}, &Suspect::call)
                          : suspect;
      if (recurs(cause, shown, places)) {
        sorted[loops_.phase_of(shown.call).value].suspects.push_back(suspect);
      } else if (cause.recurrence != Recurrence::kOnlyInLoop) {
        once.suspects.push_back(suspect);
      }
    }
    if (cause.when_once != nullptr) cause.when_once(model_, once.suspects);
    return sorted;
  }

 private:
  using Place = std::tuple<PhaseId, SiteId, CallKind, Direction>;
  // After the warm-up.
  struct Occurrences {
    Int rounds = 0;
    Int last = 0;               // the step of the last one, or how many kernels came before it
    std::vector<Ns> costliest;  // up to three, the highest first
  };

  // Null where steps cannot tell: with no loop, or with a single step.
  const Loop* steps_around(HostCallId call) const {
    const std::optional<Loop>& loop = loops_.phases[loops_.phase_of(call)].loop;
    return loop && loop->count() > 1 ? &*loop : nullptr;
  }
  bool is_outside_loops(HostCallId call) const {
    return loops_.main && !loops_.phases[loops_.phase_of(call)].loop;
  }

  Candidate as_one(const Cause& cause, std::vector<Suspect> suspects) const {
    std::set<PhaseId> loops;
    for (const Suspect& suspect : suspects) {
      const PhaseId id = loops_.phase_of(suspect.call);
      const std::optional<Loop>& loop = loops_.phases[id].loop;
      if (loop && loop->is_steady(suspect.call)) loops.insert(id);
    }
    if (cause.recurrence == Recurrence::kInLoopsIfAny && !loops.empty()) {
      std::erase_if(suspects,
                    [&](const Suspect& suspect) { return is_outside_loops(suspect.shown()); });
    }
    return {&cause, std::move(suspects), loops_.main && loops.empty(),
            loops.size() == 1 ? *loops.begin() : PhaseId()};
  }

  bool recurs(const Cause& cause, const Suspect& suspect,
              const std::map<Place, Occurrences>& places) const {
    using enum Recurrence;
    if (cause.recurrence == kOnce || is_outside_loops(suspect.call)) return false;
    if (cause.recurrence == kOnlyInLoop) return true;
    if (loops_.one_of_many) return cause.recurrence != kIfInMostSteps;
    const Place place = place_of(suspect);
    const auto found = places.find(place);
    if (found == places.end()) return false;
    const Occurrences& seen = found->second;
    const Loop* loop = steps_around(suspect.call);
    // The last step has no suspect whose fix would only speed up the next. Without a step or a
    // stack, two occurrences may well be two places.
    const Int without_steps = std::get<SiteId>(place) ? 2 : 3;
    if (seen.rounds <
        (loop != nullptr ? std::min<Int>(2, loop->steady_count() - 1) : without_steps))
      return false;
    if (cause.recurrence == kIfInMostSteps)
      return loop != nullptr && seen.rounds > 1 && 2 * seen.rounds > loop->steady_count();
    const Int warm_up = loop != nullptr ? loop->warm_up : 0;
    const Int all = loop != nullptr ? loop->count() : Int{kernels_before_.back()};
    if (cause.recurrence == kIfRepeatedAfterWarmUp &&
        seen.last < warm_up + (all - warm_up) / model_.calibration().warm_up_share)
      return false;
    const Ns usual = seen.costliest[std::min(std::ssize(seen.costliest), seen.rounds) - 1];
    return suspect.cost <= model_.calibration().outlier_factor * usual + kMillisecond;
  }

  std::map<Place, Occurrences> count(const std::vector<Suspect>& suspects) const {
    std::map<Place, Occurrences> places;
    for (const Suspect& suspect : suspects) {
      const Loop* loop = steps_around(suspect.call);
      if (suspect.part_of || (loop != nullptr && !loop->is_steady(suspect.call))) continue;
      Occurrences& seen = places[place_of(suspect)];
      const Int position =
          loop != nullptr ? loop->step_of(suspect.call)
                          : kernels_before_[model_.program.calls[suspect.call].first_work.value];
      if (seen.rounds == 0 || position != seen.last ||
          (loop == nullptr && kernels_before_.back() == 0))
        ++seen.rounds;
      seen.last = position;
      seen.costliest.insert(std::ranges::upper_bound(seen.costliest, suspect.cost, std::greater()),
                            suspect.cost);
      seen.costliest.resize(std::min<std::size_t>(seen.costliest.size(), 3));
    }
    return places;
  }

  Place place_of(const Suspect& suspect) const {
    const HostCallId id = suspect.call;
    if (suspect.site && is_about_gap(suspect.edit.changes))
      return {loops_.phase_of(id), suspect.site, {}, {}};
    const HostCall& call = model_.program.calls[id];
    const Operation* op = model_.program.sole_op(call);
    return {loops_.phase_of(id), model_.program.label(call).site, call.kind,
            op != nullptr ? op->direction : Direction{}};
  }

  const Model& model_;
  const Loops& loops_;
  std::vector<std::uint32_t> kernels_before_;  // by WorkId
};

// What a call waited for may be missing from the trace. No fix can be said to remove that.
void drop_unseen_waits(const Model& model, std::vector<Suspect>& suspects) {
  std::erase_if(suspects, [&](const Suspect& suspect) {
    return !is_about_gap(suspect.edit.changes) && (anchor(model, suspect).waited_unseen ||
                                                   model.program.calls[suspect.call].waited_unseen);
  });
}

}  // namespace

std::vector<SharedCandidate> find_candidates(const Model& model, const Loops& loops) {
  const Recurrences recurrences(model, loops);
  std::vector<const Cause*> causes;
  for (const Cause* cause : all_causes()) {
    for (; cause != nullptr; cause = cause->other_form) causes.push_back(cause);
  }
  std::vector<std::vector<Candidate>> sorted(causes.size());
  parallel_for(causes.size(), [&](std::size_t i) {
    std::vector<Suspect> suspects = causes[i]->find(model);
    drop_unseen_waits(model, suspects);
    while (!suspects.empty()) {
      const auto differs = [chore = suspects[0].chore](const Suspect& one) {
        return one.chore != chore;
      };
      std::vector<Suspect> others;
      std::ranges::copy_if(suspects, std::back_inserter(others), differs);
      std::erase_if(suspects, differs);
      std::ranges::move(recurrences.sort(*causes[i], std::exchange(suspects, std::move(others))),
                        std::back_inserter(sorted[i]));
    }
  });
  std::vector<SharedCandidate> found;
  for (Candidate& candidate : sorted | std::views::join) {
    if (!candidate.suspects.empty())
      found.push_back(std::make_shared<Candidate>(std::move(candidate)));
  }
  return found;
}

std::vector<Candidate> split_by_site(const Model& model, const Candidate& whole) {
  const Grouping grouping = whole.cause->grouping;
  if (grouping == Grouping::kWhole) return {};
  using Key = std::tuple<std::string_view, std::string_view, Int, Int>;
  const auto key_of = [&](const Suspect& suspect) {
    const Site* site = suspect.site && is_about_gap(suspect.edit.changes)
                           ? &model.trace().sites[suspect.site]
                           : site_of(model, anchor(model, suspect));
    if (site == nullptr) return Key();
    const bool by_line = grouping == Grouping::kByLine;
    return Key(site->file, site->function, by_line ? site->line : 0, by_line ? site->offset : 0);
  };
  std::map<Key, Ns> costs;
  for (const Suspect& suspect : whole.suspects) costs[key_of(suspect)] += suspect.cost;
  std::vector<std::pair<Ns, Key>> costliest;
  costliest.reserve(costs.size());
  for (const auto& [key, cost] : costs) costliest.emplace_back(-cost, key);
  std::ranges::sort(costliest);
  costliest.resize(std::min(costliest.size(), kSitesPriced));

  std::vector<Candidate> parts(
      std::min(costs.size(), kSitesPriced + 1),
      {.cause = whole.cause, .paid_once = whole.paid_once, .phase = whole.phase});
  for (const Suspect& suspect : whole.suspects) {
    const auto rank = std::ranges::find(costliest, key_of(suspect), &std::pair<Ns, Key>::second) -
                      costliest.begin();
    parts[rank].suspects.push_back(suspect);
  }
  // Memory that one function takes and another gives back is one matter.
  const auto only_releases = [&](const Candidate& part) {
    return std::ranges::all_of(part.suspects, [&](const Suspect& suspect) {
      const CallKind kind = anchor(model, suspect).kind;
      return (kind == CallKind::kFree || kind == CallKind::kUnpin) &&
             !is_about_gap(suspect.edit.changes);
    });
  };
  if (std::ranges::any_of(parts, only_releases)) parts.clear();
  return parts;
}

}  // namespace streamcheck

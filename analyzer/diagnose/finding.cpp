#include "analyzer/diagnose/diagnosis.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

// One line can reach CUDA in several ways, but to a reader it is one place.
Table<SiteId, SiteId> sites_by_line(const Trace& trace) {
  using Text = std::string_view;
  std::map<std::tuple<Text, Int, Text, Int, Text, bool, SourceLine, SourceLine>, SiteId> first;
  Table<SiteId, SiteId> alike;
  for (const SiteId id : trace.sites.ids()) {
    const Site& site = trace.sites[id];
    alike.add(first
                  .try_emplace({site.file, site.line, site.function, site.offset, site.library,
                                site.backward, site.caller, site.forward},
                               id)
                  .first->second);
  }
  return alike;
}

// Of the steady steps in which it costs much.
Int period_in_steps(const Model& model, const Loop& loop, const Candidate& candidate) {
  std::map<Int, Ns> costs;
  for (const Suspect& suspect : candidate.suspects) {
    if (!suspect.part_of && loop.is_steady(suspect.call))
      costs[loop.step_of(suspect.call)] += suspect.cost;
  }
  Ns most = 0;
  for (const auto& [step, cost] : costs) most = std::max(most, cost);
  std::vector<Int> costly;
  for (const auto& [step, cost] : costs) {
    if (cost * model.calibration().outlier_factor > most) costly.push_back(step);
  }
  return period_of(costly, model.calibration());
}

Assessment assess_among(const Model& model, const Candidate& candidate, Fixes listed) {
  if (const std::string_view why = hinders_race_check(model); !why.empty())
    return {Safety::kUnknown, {}, {why}};
  const auto edits = [&](const Fixes& fixes) {
    return edits_of(fixes, HostCallId(0), model.program.calls.size());
  };
  listed.erase(std::ranges::find(listed, &candidate), listed.end());
  std::erase_if(listed, [](const Candidate* fix) { return !fix->cause->removes_order; });
  std::vector<Fixing> ways{{edits({}), edits({&candidate})}};
  if (!listed.empty()) {
    Edits before = edits(listed);
    listed.push_back(&candidate);
    ways.push_back({std::move(before), edits(listed)});
  }
  return assess(model, ways);
}

}  // namespace

Finding describe(const Model& model, const Loops& loops, const Candidate& candidate,
                 const Fixes& listed) {
  const Loop* loop = candidate.phase ? &*loops.phases[candidate.phase].loop : nullptr;
  const HostCallId warm_up_end = loop != nullptr ? loop->steady_first() : HostCallId(0);
  Case found{.model = model, .suspects = candidate.suspects, .worst = {}, .loop = loop};
  std::map<SiteId, SiteUse> sites;
  const Table<SiteId, SiteId> first_alike = sites_by_line(model.trace());
  const auto site_id = [&](const Suspect& suspect) {
    const SiteId site =
        suspect.site ? suspect.site : model.program.label(model.program.calls[suspect.call]).site;
    return site ? first_alike[site] : site;
  };
  double calls = 0;  // in a folded trace, one stands for many
  for (const Suspect& suspect : candidate.suspects) {
    if (suspect.part_of) continue;
    const double weight = model.program.weight(suspect.call);
    const Int more = std::max<Int>(1, std::llround(calls += weight)) - found.calls;
    found.calls += more;
    found.cost += scaled(suspect.cost, weight);
    SiteUse& use = sites[site_id(suspect)];
    use = {site_id(suspect), use.calls + more, use.cost + scaled(suspect.cost, weight)};
  }
  Finding finding{.cause = candidate.cause->name,
                  .phase = candidate.phase,
                  .every = loop != nullptr ? period_in_steps(model, *loop, candidate) : 0,
                  .paid_once = candidate.paid_once,
                  .calls = found.calls};
  for (const auto& [id, use] : sites) finding.sites.push_back(use);
  std::ranges::stable_sort(finding.sites, std::greater(), &SiteUse::cost);

  // The evidence is about the site that is shown first, and past the warm-up if it can be. Of
  // instances that are alike, the earliest.
  Ns worst = -1;
  for (const Suspect& suspect : candidate.suspects) {
    if (suspect.part_of || site_id(suspect) != finding.sites.front().site) continue;
    if (found.worst && model.program.weight(suspect.call) == 0) continue;
    const bool first_steady = found.worst < warm_up_end && suspect.call >= warm_up_end;
    if (!first_steady && suspect.cost <= worst + worst / 4) continue;
    worst = suspect.cost;
    found.worst = suspect.call;
  }
  std::erase_if(finding.sites, [](const SiteUse& use) { return !use.site; });
  finding.worst = found.worst;
  if (candidate.cause->removes_order)
    found.assessment = &finding.assessment.emplace(assess_among(model, candidate, listed));
  finding.advice = candidate.cause->advise(found);
  finding.host = finding.advice.host.empty() ? host_of(found) : finding.advice.host;
  if (finding.assessment) make_safe(found, *finding.assessment, finding.advice);
  return finding;
}

}  // namespace streamcheck

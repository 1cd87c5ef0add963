#include "src/report/html/html.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "analyzer/diagnose/candidates.h"
#include "base/parallel.h"
#include "base/text.h"
#include "embedded/page.h"
#include "src/report/html/page_data.h"
#include "src/report/text/text.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

// Each costs a replay of the whole window.
constexpr std::size_t kMostFixesAlone = 6;
constexpr std::size_t kMostSites = 5;
constexpr std::size_t kMostConflicts = 5;

// The work and the calls that a finding's evidence names, in its order.
struct Witnesses {
  std::vector<WorkId> work;
  std::vector<HostCallId> calls;

  void add(const WorkFact& fact) { work.push_back(fact.id); }
  void add(const CallFact& fact) {
    if (!fact.name.empty()) calls.push_back(fact.id);
  }
  void add(const std::string& /*text*/) {}
  void add(const StreamFact& /*stream*/) {}
  template <class Fact>
  void add(const std::optional<Fact>& fact) {
    if (fact) add(*fact);
  }
  void add(const HeldWork& held) {
    add(held.work);
    add(held.awaited);
    add(held.through);
    add(held.awaited_in_turn);
  }
  void add(const HeldThread& held) {
    add(held.next);
    add(held.call);
    add(held.awaited);
  }
  void add(const Remark& remark) {
    for (const Remark::Operand& operand : remark.operands)
      std::visit([this](const auto& one) { this->add(one); }, operand);
  }
};

// Its facts are those of the model that is drawn.
bool is_drawn(const Finding& finding) { return finding.elsewhere.empty() && finding.victim; }

Witnesses witnesses_of(const Finding& finding) {
  Witnesses found;
  if (!is_drawn(finding)) return found;
  for (const Fact& fact : finding.advice.evidence)
    std::visit([&](const auto& one) { found.add(one); }, fact);
  if (found.calls.empty() && found.work.empty()) found.calls.push_back(finding.worst);
  if (found.work.empty()) found.work.push_back(finding.victim);
  return found;
}

std::span<const Conflict> conflicts_of(const Finding& finding) {
  if (!finding.assessment) return {};
  const std::span all(finding.assessment->conflicts);
  return all.first(std::min(all.size(), kMostConflicts));
}

// What the page opens on.
struct Opening {
  Int step = -1;
  WorkId work{};             // whose chain of waits is drawn
  bool is_evidence = false;  // of the first finding
};

// That of the evidence, unless it stands out. Then one of the usual length, with the same fault.
Opening choose_opening(const Model& model, const Blame& blame, const Loop* loop,
                       const Finding* first) {
  constexpr Ns kAlike = 10;  // within a tenth
  Opening opening;
  if (first != nullptr && is_drawn(*first)) opening = {-1, witnesses_of(*first).work[0], true};
  if (loop == nullptr) return opening;
  const auto oddness = [&](Int step) {
    return std::abs(loop->lengths[step] - loop->median_step) * kAlike / (loop->median_step + 1);
  };
  if (opening.work) {
    const HostCallId call = model.program.work[opening.work].call;
    if (!first->phase) return opening;
    opening.step = loop->step_of(call);
    if (loop->is_steady(call) && (oddness(opening.step) == 0 || first->every > 0)) return opening;
  }
  const Int middle = loop->warm_up + loop->steady_count() / 2;
  opening = {std::ranges::min(std::views::iota(loop->warm_up, loop->count()), {}, [&](Int step) {
    return std::pair(oddness(step), std::abs(step - middle));
  })};
  if (first == nullptr || !first->fix) return opening;
  const Suspect* worst = nullptr;
  for (const Suspect& suspect : first->fix->suspects) {
    if (!suspect.part_of && loop->step_of(suspect.call) == opening.step &&
        (worst == nullptr || suspect.cost > worst->cost))
      worst = &suspect;
  }
  if (worst != nullptr) opening.work = victim_of(model, blame, worst->call);
  return opening;
}

WorkId first_work_of(const Program& program, HostCallId call) {
  const WorkId last(program.work.size() - 1);
  return call.value < program.calls.size() ? std::min(program.calls[call].first_work, last) : last;
}

Json steps_json(const Program& program, const Loop& loop) {
  // A step ends with the last of its work, and the next begins there.
  Json ends = Json::array();
  Json numbers = Json::array();
  Ns reached = program.calls[loop.firsts[0]].start;
  Ns start = reached;
  double number = 0;
  for (const HostCallId id : program.calls.ids()) {
    const Int step = loop.step_of(id);
    if (step == loop.count()) break;
    for (const WorkId work : program.calls[id].work())
      reached = std::max(reached, program.work[work].end);
    if (step < 0) start = reached;
    if (step < 0 || id.value + 1 != loop.firsts[step + 1].value) continue;
    ends.push_back(reached);
    if (!program.folded.folded) continue;
    numbers.push_back(std::llround(number) + 1);
    number += program.weight(id);
  }
  return {{"start", start},         {"ends", ends},      {"numbers", numbers},
          {"warmUp", loop.warm_up}, {"slow", loop.slow}, {"median", loop.median_step}};
}

Json job_json(const Report& report) {
  if (report.job.ranks.size() < 2) return {};
  const Rank& shown = report.job.slowest();
  const bool is_one = report.files.size() > 1 || !report.other_models.empty();
  Json json{{"lines", communication_lines(report)},
            {"shown", is_one ? process_name(shown.pid, shown.number) : ""},
            {"ranks", array_of(report.job.ranks, [](const Rank& rank) {
               const bool talks = rank.communication > 0;
               return Json{process_name(rank.pid, rank.number), duration_text(rank.length),
                           duration_text(rank.busy),
                           talks ? duration_text(rank.communication) : "-",
                           talks ? percent_text(rank.hidden, rank.communication) : "-"};
             })}};
  const Communication job = report.communication.value_or(Communication());
  json["bounds"] = job.step_waits.bounds;
  json["waits"] = array_of(job.step_waits.rows, [&](const StepWaits::Row& row) {
    return Json{{"name", process_name(row.pid, row.rank)},
                {"late", std::ranges::any_of(job.late,
                                             [&](const LateRank& one) {
                                               return one.pid == row.pid && one.rank == row.rank;
                                             })},
                {"times", row.waits}};
  });
  return json;
}

Json finding_json(const Report& report, const Finding& finding) {
  const Advice& advice = finding.advice;
  const Witnesses witnesses = witnesses_of(finding);
  const auto work_of = [&](const UseFact& use) {
    return use.work && is_drawn(finding) ? number_of(use.work->id) : -1;
  };
  const auto number = [](auto id) { return id.value; };
  const char* aside = finding.elsewhere.empty() ? "Paid once" : "Only in the other traces";
  return {{"cause", finding.cause},
          {"group", finding.sets_verdict() ? "" : aside},
          {"headline", remark_text(advice.headline)},
          {"when", when_text(report, finding)},
          {"saves", saving_text(report, finding)},
          {"host", host_text(advice.host)},
          {"evidence",
           evidence_text(advice.evidence) + (advice.inferred ? " (Inferred from timing.)" : "")},
          {"safety", safety_text(finding)},
          {"fix", advice.fix},
          {"check", advice.check},
          {"ops", array_of(witnesses.work, number)},
          {"calls", array_of(witnesses.calls, number)},
          {"conflicts", array_of(conflicts_of(finding),
                                 [&](const Conflict& conflict) {
                                   return Json{{"buffer", buffer_text(conflict.buffer)},
                                               {"text", conflict_text(conflict)},
                                               {"first", work_of(conflict.first)},
                                               {"second", work_of(conflict.second)}};
                                 })},
          {"sites", array_of(finding.sites | std::views::take(kMostSites), [&](const SiteUse& use) {
             const Site& site = report.trace.sites[use.site];
             return Json{{"place", site_text(site)}, {"source", site.source}};
           })}};
}

// The recording first, then all fixes that the verdict is about, and then each alone.
Json replays_json(const Report& report, const std::vector<const Finding*>& findings,
                  const Detail& detail, const Lanes& lanes) {
  std::vector<std::vector<const Finding*>> sets(2);
  std::vector<Int> alone{-1, -1};
  for (Int i = 0; i < std::ssize(findings); ++i) {
    if (!findings[i]->fix || !is_drawn(*findings[i])) continue;
    if (findings[i]->sets_verdict()) sets[1].push_back(findings[i]);
    if (sets.size() == kMostFixesAlone + 2) continue;
    sets.push_back({findings[i]});
    alone.push_back(i);
  }
  if (sets[1].size() < 2) {
    sets.erase(sets.begin() + 1);
    alone.erase(alone.begin() + 1);
  }
  std::vector<Json> replays(sets.size());
  parallel_for(sets.size(), [&](std::size_t i) {
    replays[i] = page_replay(*report.model, sets[i], detail, lanes);
    replays[i]["finding"] = alone[i];
    replays[i]["atBest"] = sets[i].size() == 1 && sets[i][0]->advice.upper_bound;
  });
  return replays;
}

Json notes_json(const Report& report, const Detail& detail) {
  const Diagnosis& diagnosis = *report.diagnosis;
  Json notes = report.warnings;
  for (const std::string& line : loops_text(report)) notes.push_back(line);
  if (report.window.folded)
    notes.push_back("The timeline joins stretches end to end: " + fold_text(report));
  if (!detail.whole) {
    notes.push_back(fmt::format(
        "{} around the findings and the typical step are drawn one by one, and so is the first of "
        "each kernel and stream. The rest are a pale summary; --from and --to give a page of any "
        "part.",
        count_text(std::ssize(detail.work), "operation")));
  }
  for (const Doubt& doubt : diagnosis.doubts) notes.push_back("Doubt: " + doubt.text);
  for (const NotChecked& skipped : diagnosis.not_checked)
    notes.push_back(fmt::format("Not checked: {}: {}", skipped.cause, skipped.reason));
  notes.push_back(
      report.is_joined()
          ? "A replay on the timeline is of this rank alone, with its collectives as long as they "
            "were recorded. The findings' gains are those of the whole job."
          : "The timeline has what recording cost in it. The findings' gains leave that out.");
  return notes;
}

Json page_data(const Report& report) {
  const Diagnosis& diagnosis = *report.diagnosis;
  const Model& model = *report.model;
  const Program& program = model.program;
  const Blame blame(model);
  std::vector<const Finding*> findings;
  for (const Finding& finding : diagnosis.findings) findings.push_back(&finding);
  std::ranges::stable_sort(findings, {}, [](const Finding* one) {
    return one->sets_verdict() ? 0 : 1 + static_cast<int>(!one->elsewhere.empty());
  });
  const Loop* loop = marked_loop(diagnosis);
  const Opening opening = choose_opening(
      model, blame, loop, diagnosis.serialized && !findings.empty() ? findings[0] : nullptr);

  std::vector<WorkId> focuses{opening.work ? opening.work : WorkId(program.work.size() / 2)};
  if (opening.step >= 0) {
    focuses[0] =
        WorkId(std::midpoint(first_work_of(program, loop->firsts[opening.step]).value,
                             first_work_of(program, loop->firsts[opening.step + 1]).value));
  }
  if (opening.work) focuses.push_back(opening.work);
  for (const Finding* finding : findings) {
    std::ranges::copy(witnesses_of(*finding).work, std::back_inserter(focuses));
    for (const Conflict& conflict : conflicts_of(*finding)) {
      for (const UseFact* use : {&conflict.first, &conflict.second}) {
        if (use->work && is_drawn(*finding)) focuses.push_back(use->work->id);
      }
    }
  }
  const Detail detail = choose_detail(program, focuses);
  const Lanes lanes = choose_lanes(report);
  const Limit& limit = diagnosis.limits.front();
  return {{"title", title_text(report)},
          {"verdict", verdict_text(report)},
          {"serialized", diagnosis.serialized},
          {"limit", diagnosis.confidence() == Confidence::kCannotTell
                        ? ""
                        : fmt::format("{} limit is {}: {}",
                                      diagnosis.serialized ? "After these fixes, the" : "The",
                                      limit.cause, limit_text(limit))},
          {"findings",
           array_of(findings, [&](const Finding* one) { return finding_json(report, *one); })},
          {"notes", notes_json(report, detail)},
          {"opening",
           {{"step", opening.step},
            {"op", number_of(opening.work)},
            {"isEvidence", opening.is_evidence}}},
          {"steps", loop != nullptr ? steps_json(program, *loop) : Json()},
          {"job", job_json(report)},
          {"replays", replays_json(report, findings, detail, lanes)},
          {"timeline", page_timeline(report, blame, detail, lanes)}};
}

std::string_view part(std::string_view name) {
  return std::ranges::find(embedded::kPage, name, &embedded::page::File::name)->text;
}

}  // namespace

std::string html_report(const Report& report) {
  // With no `<`, nothing in the data can end its element or begin a comment.
  std::string data;
  for (const char letter : json_text(page_data(report), -1))
    letter == '<' ? data += "\\u003c" : data += letter;
  std::string script;
  for (const char* name : {"data", "pen", "timeline", "charts", "texts", "controls"})
    script += part(name);
  std::string page(part("page"));
  // From the last to the first, so that what is put in is never searched.
  using Filling = std::pair<std::string_view, std::string_view>;
  for (const auto& [mark, content] : {Filling("/*script*/", script), Filling("/*data*/", data),
                                      Filling("/*style*/", part("style"))}) {
    page.replace(page.find(mark), mark.size(), content);
  }
  return page;
}

}  // namespace streamcheck

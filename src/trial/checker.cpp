#include "src/trial/checker.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/text.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

struct Races {
  std::map<std::string, Conflict> by_lines;
  std::string hindrance;
};

// In the whole run, since a change does not keep to the window.
Races races_in(const std::filesystem::path& trace) {
  Races races;
  const auto report = make_report({trace}, {.depth = Depth::kModel});
  const auto line = [](const UseFact& use) { return use.site ? site_text(*use.site) : ""; };
  for (const Model* model : report->models()) {
    if (const std::string_view why = hinders_race_check(*model); !why.empty()) {
      races.hindrance = why;
      continue;
    }
    for (const Conflict& race : find_races(*model)) {
      if (race.sureness >= Sureness::kLikely)
        races.by_lines.try_emplace(line(race.first) + '\n' + line(race.second), race);
    }
  }
  return races;
}

// One call can make several records.
Int count_downloads(const Trace& trace) {
  std::set<std::pair<CallId, GraphNodeId>> downloads;
  for (const Operation& op : trace.ops) {
    if (op.direction == Direction::kDownload) downloads.emplace(op.call, op.graph_node);
  }
  return std::ssize(downloads);
}

bool kernels_use_host_memory(const Model& model, bool only_writes) {
  return std::ranges::any_of(model.data.accesses.all, [&](const Access& access) {
    const bool managed =
        access.allocation &&
        model.trace().memory.allocations[access.allocation].memory == MemoryKind::kManaged;
    return access.bytes == 0 && (access.writes || !only_writes) && (access.on_host || managed);
  });
}

std::string find_blind_spot(const Report& report, Int hashed) {
  if (const Int recorded = count_downloads(report.trace); hashed < recorded)
    return fmt::format("{} of its {} cannot be hashed", recorded - hashed,
                       count_text(recorded, "download"));
  if (kernels_use_host_memory(*report.model, /*only_writes=*/true))
    return "its kernels write mapped or managed memory, which is not hashed";
  return hashed == 0 ? "the program downloads nothing, so there is nothing to compare" : "";
}

Int count_different(const std::vector<std::uint64_t>& a, const std::vector<std::uint64_t>& b) {
  std::vector<std::uint64_t> common;
  std::ranges::set_intersection(a, b, std::back_inserter(common));
  return std::max(std::ssize(a), std::ssize(b)) - std::ssize(common);
}

Verdict differs(std::string reason) { return {Results::kDiffer, std::move(reason), true}; }

}  // namespace

Checker::Checker(Runner& runner, const Run& survey, const Report& report, std::string judge,
                 const std::array<std::vector<Int>, kUnchangedRuns>& marks)
    : runner_(runner), judge_(std::move(judge)), status_(survey.status) {
  for (const auto& [lines, race] : races_in(runner.trace()).by_lines) races_.insert(lines);
  shares_memory_ = kernels_use_host_memory(*report.model, /*only_writes=*/false);
  bool has_marks = true;
  for (std::size_t i = 0; i < unchanged_.size(); ++i) {
    Run& run = unchanged_[i];
    if (has_marks) run = runner.run({.marks = marks[i]}, Duty::kHash, Recorder::kOff);
    // A mark waits for all work, and some work ends only when the program goes on.
    has_marks = has_marks && run.status;
    if (!has_marks) run = runner.run({}, Duty::kHash, Recorder::kOff);
    if (run.status != status_) {
      can_hash_ = repeats_itself_ = false;
      blind_spot_ =
          fmt::format("unchanged, the program {}, and at first {}", run.ending(), survey.ending());
    } else if (const auto rejection = judge_.empty() ? std::nullopt : runner.rejection_by(judge_)) {
      throw Error(
          "--verify rejects the unchanged program: it " + *rejection,
          "it gets the program's output as its input, and must exit with 0 if that is right");
    }
  }
  if (!can_hash_) return;
  const auto& [first, second] = unchanged_;
  if (first.output == second.output && first.output == survey.output) output_ = first.output;
  repeats_itself_ = first.entries == second.entries;
  blind_spot_ = repeats_itself_
                    ? find_blind_spot(report, std::ssize(first.entries))
                    : fmt::format("two runs of the unchanged program differ in {} of {}",
                                  count_different(first.entries, second.entries),
                                  count_text(std::ssize(first.entries), "download"));
}

std::optional<Verdict> Checker::fault_of(const Run& run) const {
  if (run.status == status_ && !judge_.empty()) {
    const std::optional<std::string> rejection = runner_.rejection_by(judge_);
    return rejection ? std::optional(differs("--verify " + *rejection)) : std::nullopt;
  }
  if (run.status == status_) {
    if (output_.empty() || run.output == output_) return std::nullopt;
    // It may only have printed its time.
    return Verdict{Results::kUnverifiable,
                   "its output changed, and that of the unchanged program does not; --verify "
                   "COMMAND lets you judge",
                   true};
  }
  Verdict verdict = differs(fmt::format(
      "the program {}, and at first {}{}", run.ending(), Run{.status = status_}.ending(),
      run.last_line.empty() ? "" : ". Its last line was: " + run.last_line));
  verdict.ends_otherwise = true;
  if (!can_hash_) verdict.results = Results::kUnverifiable;
  return verdict;
}

Verdict Checker::compare(const Run& run) const {
  const std::vector<std::uint64_t>& expected = unchanged_[0].entries;
  const std::string downloads = count_text(std::ssize(expected), "download");
  const Int different = repeats_itself_ ? count_different(expected, run.entries) : 0;
  if (!judge_.empty()) {
    return {Results::kSame, different > 0
                                ? fmt::format("--verify accepts it, although {} of {} changed",
                                              different, downloads)
                                : "--verify accepts it, and the status is the same"};
  }
  if (different > 0)
    return differs(std::ssize(run.entries) == std::ssize(expected)
                       ? fmt::format("{} of {} changed", different, downloads)
                       : fmt::format("it made {} in place of {}", run.entries.size(), downloads));
  if (!blind_spot_.empty())
    return {Results::kUnverifiable, blind_spot_ + "; --verify COMMAND lets you judge"};
  return {Results::kSame, fmt::format("{} and the status are as before", downloads)};
}

std::optional<Verdict> Checker::look_for_races(const Plan& plan) {
  const Run watched = runner_.run(plan, Duty::kWatch, Recorder::kOff);
  if (watched.tally.early_uses > 0) {
    return Verdict{Results::kUnverifiable,
                   "it makes a race: the host used a copy's buffer before any wait for that copy",
                   true};
  }
  // Protected pages can upset a program by themselves.
  if (const auto fault = fault_of(watched))
    return Verdict{Results::kUnverifiable, "while its buffers were watched, " + fault->reason,
                   true};
  if (auto fault = fault_of(runner_.run(plan, Duty::kNone, Recorder::kOn))) return fault;
  const Races races = exists(runner_.trace()) ? races_in(runner_.trace())
                                              : Races{{}, "the changed run was not recorded"};
  for (const auto& [lines, race] : races.by_lines) {
    if (!races_.contains(lines))
      return Verdict{Results::kUnverifiable, "it makes a race. " + conflict_text(race), true};
  }
  std::string why = races.hindrance;
  if (shares_memory_)
    why = "its kernels use mapped or managed memory, and the host's use of that is not seen";
  if (watched.tally.unwatched > 0)
    why = "its buffers share their pages with data that is used too often";
  if (why.empty()) return std::nullopt;
  return Verdict{Results::kUnverifiable, "races cannot be checked: " + why};
}

Verdict Checker::check(const Plan& plan, bool removes_order) {
  const Run run = runner_.run(plan, can_hash_ ? Duty::kHash : Duty::kNone, Recorder::kOff);
  const std::optional<Verdict> fault = fault_of(run);
  if (fault && (fault->ends_otherwise || fault->results == Results::kDiffer)) return *fault;
  if (!plan.rules.empty() && run.tally.changed_calls == 0)
    return {Results::kNotTried, "none of the calls at its lines could be changed"};
  Verdict verdict = compare(run);
  if (verdict.results != Results::kDiffer && removes_order) {
    const std::optional<Verdict> racing = look_for_races(plan);
    if (!racing && verdict.results == Results::kSame) verdict.reason += ", and no race was seen";
    if (racing && (racing->is_suspect || verdict.results == Results::kSame)) verdict = *racing;
  }
  if (fault && !verdict.is_suspect) verdict = *fault;
  verdict.issues = run.tally.issues;
  return verdict;
}

}  // namespace streamcheck

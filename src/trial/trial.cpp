#include "src/trial/trial.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "src/launch/process.h"
#include "src/terminal/log.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostFixes = 6;
// A run that takes this much longer than the recorded one has hung.
constexpr Ns kLimitFactor = 5;
constexpr Ns kLimitGrace = 10 * kSecond;

int most_runs(int rounds, int checks, int fixes, int scopes) {
  const int together = fixes > 1 ? Checker::runs_for(true) + 2 * rounds : 0;
  return Checker::kMostUnchangedRuns + checks + rounds * (fixes + scopes) + together;
}

class Experiment {
 public:
  Experiment(const TrialRequest& request, Trial& trial)
      : request_(request), trial_(trial), runner_(request.command, request.timeout) {}

  void run() {
    const int most = static_cast<int>(kMostFixes);
    log_info(fmt::format(
        "the program will run several times, at most {}, with its output hidden. Some runs have "
        "changes that may be wrong, so do not let it write what you cannot lose",
        1 + most_runs(request_.runs, most * Checker::runs_for(true), most, 2)));
    if (std::error_code closed; std::filesystem::is_fifo("/dev/stdin", closed))
      log_info(
          "its input will be empty: a pipe cannot be read again, but a file can, with `< FILE`");
    survey();
    std::vector<Variant*> tried = choose();
    if (tried.empty()) return;

    Checker checker(runner_, survey_, *trial_.report, request_.verify,
                    {tried.front()->scope.marks, other_scope(tried).marks});
    for (const Run& run : checker.unchanged()) {
      note_unchanged(run);
      trial_.timed_by_recorder |= !run.between_marks() || run.tally.issues != survey_.tally.issues;
    }
    log_info("checking the results of " + count_text(std::ssize(tried), "fix", "fixes"));
    for (Variant* variant : tried) check(checker, *variant);
    time(checker, tried);

    std::erase_if(tried, [](const Variant* variant) {
      return !variant->work || variant->slows() || variant->verdict.is_suspect;
    });
    if (tried.size() > 1) try_together(checker, tried);
    for (const auto& [file, digest] : trial_.digests) {
      if (digest != digest_of(file))
        throw Error(file + " changed while it was being tried", "try again, and leave it as it is");
    }
  }

 private:
  void survey() {
    for (const std::filesystem::path& file : code_named_by(request_.command))
      trial_.digests[file] = digest_of(file);
    survey_ = runner_.run({}, Duty::kSurvey, request_.data ? Recorder::kWithData : Recorder::kOn);
    if (!survey_.status || WIFSIGNALED(*survey_.status)) {
      throw Error("stopped: unchanged, the program " + survey_.ending(),
                  survey_.last_line.empty() ? "" : "its last line was: " + survey_.last_line);
    }
    if (survey_.status != 0) {
      log_info(fmt::format(
          "warning: unchanged, the program {}, and each fix is held to that. Its last line was: {}",
          survey_.ending(), survey_.last_line));
    }
    if (request_.timeout == 0) runner_.set_limit(kLimitFactor * survey_.whole + kLimitGrace);
    trial_.report = make_report({runner_.trace()}, {.window = request_.window});
    trial_.runs = request_.runs;
  }

  Variant variant_of(Interventions parts) const {
    const Scope scope = find_scope(*trial_.report, survey_, scope_of(*trial_.report, parts));
    return {.parts = std::move(parts), .scope = scope};
  }

  std::vector<Variant*> choose() {
    trial_.interventions = plan_interventions(*trial_.report, request_.forced, kMostFixes);
    for (const Intervention& one : trial_.interventions) {
      trial_.fixes.push_back(variant_of({&one}));
      trial_.fixes.back().verdict.reason = one.obstacle;
      for (const Rule& rule : one.rules) {
        if (!trial_.digests.contains(rule.anchor.file))
          trial_.digests[rule.anchor.file] = digest_of(rule.anchor.file);
      }
    }
    std::vector<Variant*> tried;
    int checks = 0;
    for (Variant& variant : trial_.fixes) {
      if (!variant.parts.front()->obstacle.empty()) continue;
      tried.push_back(&variant);
      checks += Checker::runs_for(variant.removes_order());
    }
    if (tried.empty()) return tried;
    const int runs = most_runs(request_.runs, checks, static_cast<int>(tried.size()),
                               other_scope(tried).loop == tried.front()->scope.loop ? 1 : 2);
    log_info(fmt::format("{} to try: at most {} more runs, of about {} each",
                         count_text(std::ssize(tried), "fix", "fixes"), runs,
                         duration_text(survey_.whole)));
    return tried;
  }

  // The first's, if all have the same.
  static const Scope& other_scope(const std::vector<Variant*>& variants) {
    for (const Variant* variant : variants) {
      if (variant->scope.loop != variants.front()->scope.loop) return variant->scope;
    }
    return variants.front()->scope;
  }

  void note_unchanged(const Run& run) {
    if (run.status != survey_.status && trial_.anomaly.empty())
      trial_.anomaly =
          fmt::format("unchanged, the program {}, and at first {}", run.ending(), survey_.ending());
  }

  void judge(Variant& variant, Verdict verdict) {
    const Intervention& first = *variant.parts.front();
    if (verdict.ends_otherwise && variant.parts.size() == 1 && first.setting != nullptr &&
        trial_.anomaly.empty())
      trial_.anomaly = fmt::format("with {}={} {}", first.setting->variable, first.setting->value,
                                   verdict.reason);
    if (!verdict.is_suspect && verdict.results != Results::kNotTried &&
        std::ranges::any_of(variant.parts, &Intervention::unsafe)) {
      verdict = {Results::kUnverifiable,
                 "it removes an order that is needed, and a few runs cannot show that to be safe",
                 true, false, verdict.issues};
    }
    variant.verdict = std::move(verdict);
  }

  void check(Checker& checker, Variant& variant) {
    judge(variant, checker.check(trial_.plan_of(variant.parts), variant.removes_order()));
  }

  static bool is_timed(const Variant& variant) {
    return variant.verdict.results != Results::kNotTried &&
           variant.verdict.results != Results::kDiffer && !variant.verdict.ends_otherwise;
  }

  struct Series {
    Variant* variant = nullptr;  // null for the unchanged program
    const Scope* scope = nullptr;
    Plan plan{};
    std::vector<Ns> work{};
    std::vector<Ns> whole{};
  };

  void time_once(const Checker& checker, Series& series) {
    if (series.variant != nullptr && !is_timed(*series.variant)) return;
    const bool recorded = trial_.timed_by_recorder;
    if (!recorded) series.plan.marks = series.scope->marks;
    const Run run =
        runner_.run(series.plan, Duty::kNone, recorded ? Recorder::kOn : Recorder::kOff);
    if (series.variant == nullptr && run.status != survey_.status) return note_unchanged(run);
    if (series.variant != nullptr) {
      if (const std::optional<Verdict> verdict = checker.fault_of(run))
        return judge(*series.variant, *verdict);
    }
    const std::optional<Ns> work =
        recorded ? length_in(runner_.trace(), *trial_.report, *series.scope) : run.between_marks();
    if (!work) return;
    series.work.push_back(*work / (recorded ? 1 : series.scope->steps));
    series.whole.push_back(run.whole);
  }

  void time(const Checker& checker, const std::vector<Variant*>& variants) {
    std::vector<Series> all;
    std::map<PhaseId, std::size_t> unchanged;
    for (Variant* variant : variants) {
      if (!is_timed(*variant)) continue;
      trial_.timed_by_recorder |=
          variant->scope.marks.empty() || variant->verdict.issues != survey_.tally.issues;
      if (unchanged.try_emplace(variant->scope.loop, all.size()).second)
        all.push_back({nullptr, &variant->scope});
      all.push_back({variant, &variant->scope, trial_.plan_of(variant->parts)});
    }
    for (int round = 1; round <= request_.runs && !all.empty(); ++round) {
      log_info(fmt::format("round {} of {}: {} runs", round, request_.runs, all.size()));
      // Back and forth, so that a machine that drifts favours none.
      for (std::size_t i = 0; i < all.size(); ++i)
        time_once(checker, all[round % 2 == 1 ? i : all.size() - 1 - i]);
    }
    for (const Series& series : all) {
      const Series& before = all[unchanged.at(series.scope->loop)];
      if (series.variant == nullptr || !is_timed(*series.variant) ||
          std::min(series.work.size(), before.work.size()) < 2)
        continue;
      series.variant->work = compare_runs(before.work, series.work);
      series.variant->whole = compare_runs(before.whole, series.whole);
    }
    for (Variant* variant : variants)
      variant->predicted =
          predicted_speedup(*trial_.report, variant->parts, !trial_.timed_by_recorder);
  }

  void try_together(Checker& checker, const std::vector<Variant*>& singles) {
    Interventions parts;
    for (const Variant* single : singles) parts.push_back(single->parts.front());
    Variant& together = trial_.together.emplace(variant_of(parts));
    // Two orders can stand in for each other, so that either may go, but not both.
    together.verdict.reason = needed_order(*trial_.report, parts);
    if (!together.verdict.reason.empty()) return;
    log_info("checking the results of all together");
    check(checker, together);
    time(checker, {&together});
  }

  const TrialRequest& request_;
  Trial& trial_;
  Runner runner_;
  Run survey_;
};

}  // namespace

bool Variant::removes_order() const {
  return std::ranges::any_of(parts, [](const Intervention* part) {
    return part->setting == nullptr && part->finding.assessment;
  });
}

const Variant* Trial::best() const {
  const auto saved = [](const Variant& variant) {
    return (variant.work->before - variant.work->after) * variant.scope.steps;
  };
  const Variant* best = nullptr;
  for (const Variant& variant : fixes) {
    if (variant.is_worth_keeping() && (best == nullptr || saved(variant) > saved(*best)))
      best = &variant;
  }
  if (!together || !together->is_worth_keeping()) return best;
  // Fewer changes are better, unless the others add something.
  const bool adds = best == nullptr || (best->scope.loop == together->scope.loop
                                            ? together->work->factor > best->work->high
                                            : saved(*together) > saved(*best));
  return adds ? &*together : best;
}

Trial run_trial(const TrialRequest& request) {
  Trial trial{.command = request.command};
  Experiment(request, trial).run();
  return trial;
}

Plan Trial::plan_of(const Interventions& parts) const {
  Plan plan{.program = find_program(command.front()), .command = command};
  const auto add_file = [&](const std::string& file) {
    if (const auto known = digests.find(file); known != digests.end()) plan.files.insert(*known);
  };
  for (const std::filesystem::path& file : code_named_by(command)) add_file(file);
  for (const Intervention* part : parts) {
    if (part->setting != nullptr)
      plan.settings[std::string(part->setting->variable)] = part->setting->value;
    for (const Rule& rule : part->rules) add_file(plan.rules.emplace_back(rule).anchor.file);
  }
  return plan;
}

}  // namespace streamcheck

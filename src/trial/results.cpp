// A trial as text and as JSON.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "protocol/control.h"
#include "src/launch/recording.h"
#include "src/report/json/json_values.h"
#include "src/report/words/words.h"
#include "src/trial/trial.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostSites = 3;

std::vector<Int> numbers_of(const Trial& trial, const Variant& variant) {
  std::vector<Int> numbers;
  for (const Intervention* part : variant.parts) numbers.push_back(trial.number_of(part));
  return numbers;
}

std::string factor_text(double factor) { return fmt::format("{:.2f}x", factor); }

std::string measured_text(const Speedup& speedup, std::string_view unit) {
  constexpr double kNoticeable = 0.05;
  const char* word = std::abs(speedup.factor - 1) > kNoticeable ? "unclear" : "no change";
  if (speedup.is_slower()) word = "slower";
  return fmt::format("{}: {} to {}{}, {} ({} to {})", speedup.is_faster() ? "faster" : word,
                     duration_text(speedup.before), duration_text(speedup.after), unit,
                     factor_text(speedup.factor), factor_text(speedup.low),
                     factor_text(speedup.high));
}

std::string outcome_text(const Variant& variant, const Terminal& terminal) {
  const Verdict& verdict = variant.verdict;
  if (verdict.results == Results::kNotTried) return terminal.wrap("   not tried: ", verdict.reason);
  std::string text;
  if (variant.work) {
    text += terminal.wrap(
        "   measured:  ",
        measured_text(*variant.work, variant.scope.loop ? " a step" : " of GPU work"));
    text += terminal.wrap("   predicted: ", factor_text(*variant.predicted));
    text += terminal.wrap("   whole run: ", measured_text(*variant.whole, ""));
  } else if (!verdict.is_suspect) {
    text += terminal.wrap("   measured:  ", "nothing: its steps could not be found again");
  }
  return text + terminal.wrap("   results:   ",
                              fmt::format("{}: {}", spelling(verdict.results), verdict.reason));
}

// A finding has to allow for a host that reads the result. A trial can show that this one does not.
std::string source_fix(const Variant& variant) {
  const Intervention& part = *variant.parts.front();
  const bool only_skips =
      !part.rules.empty() &&
      std::ranges::count(part.rules, Action::kSkip, &Rule::action) == std::ssize(part.rules);
  return only_skips && variant.verdict.results == Results::kSame ? "drop the sync"
                                                                 : part.finding.advice.fix;
}

std::string fix_text(const Trial& trial, const Variant& variant, const Terminal& terminal) {
  const Intervention& part = *variant.parts.front();
  const Finding& finding = part.finding;
  const bool tried = variant.verdict.results != Results::kNotTried;
  std::string text = terminal.bold(
      terminal.wrap(fmt::format("{}. ", trial.number_of(&part)),
                    fmt::format("{}: {}", finding.cause,
                                tried ? change_text(part) : remark_text(finding.advice.headline))));
  for (const SiteUse& use : finding.sites | std::views::take(kMostSites))
    text += site_lines(trial.report->trace.sites[use.site], "", terminal);
  if (finding.sites.size() > kMostSites)
    text += fmt::format("       and {}\n",
                        count_text(std::ssize(finding.sites) - Int{kMostSites}, "more place"));
  text += outcome_text(variant, terminal);
  // What was just seen to go wrong is no advice.
  if (variant.verdict.is_suspect && !part.unsafe) return text;
  return text + terminal.wrap("   in source: ", source_fix(variant));
}

std::string why_nothing_is_kept(const Trial& trial) {
  const auto any = [&](auto holds) { return std::ranges::any_of(trial.fixes, holds); };
  const auto is_faster = [](const Variant& one) { return one.work && one.work->is_faster(); };
  if (any([&](const Variant& one) { return is_faster(one) && one.slows(); }))
    return "what speeds up the GPU work slows the whole program by more, so it pays only in longer "
           "runs";
  if (any([&](const Variant& one) { return is_faster(one) && !one.verdict.is_suspect; }))
    return "what was faster could not be verified";
  return any([](const Variant& one) { return one.verdict.is_suspect; })
             ? "no fix was both faster and right"
             : "no fix made a difference beyond the noise";
}

std::string keep_text(const Trial& trial, const Terminal& terminal) {
  const Variant* best = trial.best();
  if (best == nullptr)
    return terminal.wrap("", "Nothing to keep: " + why_nothing_is_kept(trial) + ".");
  std::string text = terminal.bold("Keep:\n");
  for (const Intervention* part : best->parts) {
    const Finding& finding = part->finding;
    if (part->setting != nullptr && part->setting->variable != kKeepPoolsVariable) {
      text += fmt::format("  export {}={}\n", part->setting->variable, part->setting->value);
      continue;
    }
    const std::string place =
        finding.sites.empty()
            ? ""
            : ", at " + site_text(trial.report->trace.sites[finding.sites.front().site]);
    text += terminal.wrap(
        "  ", fmt::format("fix {} ({}){}", trial.number_of(part), finding.cause, place));
  }
  if (trial.saved_as.empty()) return text;
  std::string line = "streamcheck apply " + shell_word(trial.saved_as) + " --";
  for (const std::string& word : trial.command) line += ' ' + shell_word(word);
  return text + "With no change to the source:\n  " + printable(line) + '\n';
}

Json speedup_json(const Variant& variant) {
  const auto of = [](const std::optional<Speedup>& speedup, auto member) {
    return speedup ? Json((*speedup).*member) : Json();
  };
  return {{"predicted_speedup", variant.predicted ? Json(*variant.predicted) : Json()},
          {"measured_speedup", of(variant.work, &Speedup::factor)},
          {"measured_speedup_low", of(variant.work, &Speedup::low)},
          {"measured_speedup_high", of(variant.work, &Speedup::high)},
          {"scope", variant.scope.loop ? "step" : "window"},
          {"before_ns", of(variant.work, &Speedup::before)},
          {"after_ns", of(variant.work, &Speedup::after)},
          {"whole_speedup", of(variant.whole, &Speedup::factor)},
          {"whole_speedup_low", of(variant.whole, &Speedup::low)},
          {"whole_speedup_high", of(variant.whole, &Speedup::high)},
          {"results", spelling(variant.verdict.results)},
          {"reason", variant.verdict.reason}};
}

Json fix_json(const Trial& trial, const Variant& variant) {
  const Intervention& part = *variant.parts.front();
  const Finding& finding = part.finding;
  Json json{{"cause", finding.cause},
            {"sites", array_of(finding.sites,
                               [&](const SiteUse& use) {
                                 Json site = site_json(trial.report->trace.sites[use.site]);
                                 site["calls"] = use.calls;
                                 return site;
                               })},
            {"change", part.obstacle.empty() ? Json(change_text(part)) : Json()},
            {"fix", source_fix(variant)}};
  json.update(speedup_json(variant));
  if (!variant.predicted) json["predicted_speedup"] = finding.speedup();
  return json;
}

}  // namespace

std::string trial_text(const Trial& trial, const Terminal& terminal) {
  std::string text;
  for (const Variant& variant : trial.fixes) text += fix_text(trial, variant, terminal) + '\n';
  if (std::ranges::none_of(trial.fixes,
                           [](const Variant& one) { return one.predicted.has_value(); })) {
    return text + terminal.wrap("", trial.fixes.empty()
                                        ? "Nothing to try: the program has no findings."
                                        : "Nothing to try: no finding has a fix that can be made "
                                          "safely from outside.");
  }
  if (trial.together) {
    text += terminal.bold(
        fmt::format("All together: {}\n", fmt::join(numbers_of(trial, *trial.together), ", ")));
    text += outcome_text(*trial.together, terminal) + '\n';
  }
  if (std::ranges::any_of(trial.fixes, [](const Variant& one) { return one.work.has_value(); })) {
    text += terminal.wrap(
        "", fmt::format("Times are medians of {} runs each, {}.", trial.runs,
                        trial.timed_by_recorder
                            ? "under the recorder, since the steps could not be told without it"
                            : "without the recorder"));
    text += '\n';
  }
  return text + keep_text(trial, terminal);
}

std::string trial_json(const Trial& trial) {
  const Variant* best = trial.best();
  Json json{{"schema_version", kSchemaVersion},
            {"runs", trial.runs},
            {"timed_with_recorder", trial.timed_by_recorder},
            {"fixes", array_of(trial.fixes,
                               [&](const Variant& variant) { return fix_json(trial, variant); })},
            {"together", nullptr},
            {"keep", best != nullptr ? numbers_of(trial, *best) : std::vector<Int>()},
            {"file", or_null(trial.saved_as)}};
  if (trial.together) {
    json["together"] = {{"fixes", numbers_of(trial, *trial.together)}};
    json["together"].update(speedup_json(*trial.together));
  }
  return json_text(json);
}

}  // namespace streamcheck

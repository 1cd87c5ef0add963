#include <fmt/format.h>
#include <sys/wait.h>

#include <chrono>

#include "base/statistics.h"
#include "base/system.h"
#include "base/text.h"
#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/launch/installation.h"
#include "src/launch/process.h"
#include "src/launch/recording.h"
#include "src/report/report.h"
#include "src/report/words/settings.h"
#include "src/terminal/log.h"
#include "src/terminal/terminal.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

struct Times {
  std::vector<Ns> runs{};

  Ns typical() const { return median(runs); }
  Ns spread() const { return (std::ranges::max(runs) - std::ranges::min(runs)) / 2; }
  // What it saves over `other`, or 0 if that is within the noise.
  Ns saving_over(const Times& other) const {
    constexpr Ns kLeastShare = 100;  // a hundredth: a few runs can agree by chance
    const Ns saved = other.typical() - typical();
    return std::abs(saved) > std::max(spread() + other.spread(), other.typical() / kLeastShare)
               ? saved
               : 0;
  }
  std::string text() const {
    return fmt::format("{} +-{}", duration_text(typical()), percent_text(spread(), typical()));
  }
};

struct Variant {
  std::string name{};
  std::vector<const Setting*> settings{};
  Ns predicted = 0;
  Times window{};
  Times whole{};  // from the program's start to its exit
};

std::string assignments(const Variant& variant) {
  std::string text;
  for (const Setting* setting : variant.settings)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", setting->variable, setting->value);
  return text;
}

class Trial {
 public:
  explicit Trial(const TryOptions& options)
      : options_(options), folder_(fs::temp_directory_path() / "streamcheck") {}

  std::unique_ptr<Report> run(Variant& variant, Depth depth) {
    const fs::path trace = folder_.path() / "trace.sqlite";
    {
      const Supervisor supervisor;
      Recording recording(escape_output_pattern(trace.string()), /*force=*/true);
      auto variables = recording_variables(recording.part_pattern());
      for (const Setting* setting : variant.settings)
        variables[std::string(setting->variable)] = setting->value;
      const auto start = std::chrono::steady_clock::now();
      const int status = supervisor.run(options_.command, variables, folder_.path() / "output");
      variant.whole.runs.push_back(
          std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
      if (WIFSIGNALED(status) || status != first_status_.value_or(status)) stop(variant, status);
      first_status_ = status;
      if (const Recorded recorded = recording.gather(); !recorded.started)
        throw Error(why_nothing_was_recorded(recorded).what(), last_output());
    }
    auto report = make_report({trace}, {.window = options_.window, .depth = depth});
    variant.window.runs.push_back(report->window.length());
    return report;
  }

 private:
  [[noreturn]] void stop(const Variant& variant, int status) const {
    const std::string ending =
        WIFSIGNALED(status)
            ? fmt::format("was ended by signal {}", WTERMSIG(status))
            : fmt::format("exited with {}, and at first with {}", WEXITSTATUS(status),
                          WEXITSTATUS(first_status_.value_or(0)));
    throw Error(
        fmt::format("stopped: {} the program {}",
                    variant.settings.empty() ? "unchanged," : "with " + assignments(variant),
                    ending),
        last_output());
  }

  std::string last_output() const {
    const std::string last = last_line_of(folder_.path() / "output");
    return last.empty() ? "" : "its last line was: " + last;
  }

  const TryOptions& options_;
  TemporaryFolder folder_;
  std::optional<int> first_status_;
};

// The unchanged program, each setting that a finding calls for, and then all of them.
std::vector<Variant> plan(const Report& report) {
  const Ns length = report.window.length();
  Pricer pricer(*report.model);
  std::vector<Variant> variants{{.name = "unchanged", .predicted = length}};
  Variant together{.name = "all together"};
  Fixes all;
  for (const Setting& setting : kSettings) {
    Fixes fixes;
    for (const Finding& finding : report.diagnosis->findings) {
      if (finding.cause == setting.cause && finding.fix) fixes.push_back(finding.fix.get());
    }
    if (fixes.empty()) continue;
    variants.push_back({std::string(setting.cause),
                        {&setting},
                        length - pricer.saving(fixes, {}, Estimate::kLow)});
    together.settings.push_back(&setting);
    all.insert(all.end(), fixes.begin(), fixes.end());
  }
  together.predicted = length - pricer.saving(all, {}, Estimate::kLow);
  if (together.settings.size() > 1) variants.push_back(together);
  return variants;
}

std::string results(const std::vector<Variant>& variants, const Terminal& terminal) {
  constexpr std::string_view kRow = "{:<19}{:>10}{:>17}  {:<14}{:>17}\n";
  const Variant& unchanged = variants.front();
  const Variant* best = &unchanged;
  std::string text = terminal.bold(
      fmt::format(kRow, "GPU work with", "predicted", "measured", "", "whole program"));
  for (const Variant& variant : variants) {
    const Ns saved = variant.window.saving_over(unchanged.window);
    std::string verdict = &variant == &unchanged ? "" : "no change";
    if (saved != 0)
      verdict = percent_text(std::abs(saved), unchanged.window.typical()) +
                (saved > 0 ? " faster" : " slower");
    text += fmt::format(kRow, "  " + variant.name,
                        &variant == &unchanged ? "" : duration_text(variant.predicted),
                        variant.window.text(), verdict, variant.whole.text());
    if (variant.window.saving_over(best->window) > 0) best = &variant;
  }
  if (best == &unchanged)
    return text + "\nNothing to keep: no setting made a difference beyond the noise.\n";
  text += '\n' + terminal.bold("Keep:\n");
  for (const Setting* setting : best->settings) {
    text += setting->variable == kKeepPoolsVariable
                ? "  cudaMemPoolAttrReleaseThreshold = UINT64_MAX on the default pool; or, "
                  "without\n  a rebuild: STREAMCHECK_KEEP_POOLS=1 streamcheck run --armed COMMAND\n"
                : fmt::format("  export {}={}\n", setting->variable, setting->value);
  }
  if (const Ns saved = best->whole.saving_over(unchanged.whole); saved < 0)
    text += terminal.wrap(
        "but: ",
        fmt::format("the whole program then takes {} longer, so this pays only in longer runs.",
                    duration_text(-saved)));
  return text;
}

}  // namespace

int try_command(const TryOptions& options) {
  if (options.command.empty())
    throw Error("try needs a command", "for example: streamcheck try -- ./myapp");
  log_info("the program will run several times, with its output hidden");
  Trial trial(options);
  Variant first;
  std::vector<Variant> variants = plan(*trial.run(first, Depth::kDiagnosis));
  if (variants.size() == 1) {
    write_result(
        "Nothing to try: no finding has a fix that is only a setting.\n`streamcheck run` and "
        "`streamcheck report --why-serialized` show the others.\n");
    return 0;
  }
  for (int round = 1; round <= options.runs; ++round) {
    log_info(fmt::format("round {} of {}: {} runs", round, options.runs, variants.size()));
    for (Variant& variant : variants) trial.run(variant, Depth::kOverlap);
  }
  write_result(results(variants, Terminal::detect(true)));
  return 0;
}

}  // namespace streamcheck

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/statistics.h"
#include "base/text.h"
#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/report/json/json_values.h"
#include "src/report/report.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

struct Side {
  std::unique_ptr<Report> report;
  Ns time = 0;  // of what is compared

  Site site(const Finding& finding) const {
    return finding.sites.empty() ? Site() : report->trace.sites[finding.sites.front().site];
  }
  Concurrency figures() const {
    Concurrency sum;
    for (const JobDevice& device : report->job.devices) {
      sum.busy += device.busy;
      sum.overlapped += device.overlapped;
    }
    return sum;
  }
};

struct Change {
  const Finding* before = nullptr;
  const Finding* after = nullptr;

  // Gains within a fifth of each other are the same but for noise.
  std::string_view status() const {
    if (before == nullptr || after == nullptr) return before == nullptr ? "new" : "gone";
    const auto [least, most] = std::minmax({before->gain.most(), after->gain.most()});
    return 5 * (most - least) > most ? "changed" : "same";
  }
};

// Lines move, so a site is known by its file, its function and its text. What is left after that is
// matched without the text, since the line may have been edited, and then where a trace has no
// sites.
std::vector<Change> match(const Side& before, const Side& after) {
  const auto same_place = [](const Site& a, const Site& b) {
    return std::filesystem::path(a.file).filename() == std::filesystem::path(b.file).filename() &&
           a.function == b.function;
  };
  const std::array<std::function<bool(const Site&, const Site&)>, 3> passes{
      [&](const Site& a, const Site& b) { return same_place(a, b) && a.source == b.source; },
      same_place, [](const Site& a, const Site& b) { return a == Site() || b == Site(); }};
  std::vector<Change> changes;
  for (const Finding& finding : before.report->diagnosis->findings) changes.push_back({&finding});
  std::vector<const Finding*> unmatched;
  for (const Finding& finding : after.report->diagnosis->findings) unmatched.push_back(&finding);
  for (const auto& alike : passes) {
    for (Change& change : changes) {
      const auto found = std::ranges::find_if(unmatched, [&](const Finding* other) {
        return other->cause == change.before->cause &&
               other->paid_once == change.before->paid_once &&
               alike(before.site(*change.before), after.site(*other));
      });
      if (change.after != nullptr || found == unmatched.end()) continue;
      change.after = *found;
      unmatched.erase(found);
    }
  }
  for (const Finding* finding : unmatched) changes.push_back({nullptr, finding});
  return changes;
}

class Comparison {
 public:
  Comparison(Side before, Side after)
      : before_(std::move(before)), after_(std::move(after)), changes_(match(before_, after_)) {
    // Set-up varies by more than most fixes gain, so a loop is compared by its steps.
    const Diagnosis& diagnosis = *before_.report->diagnosis;
    const PhaseId scope = diagnosis.loops.mostly_outside ? diagnosis.scope : diagnosis.loops.main;
    const Loop* loop = diagnosis.loop_of(scope);
    if (loop != nullptr && loop->count() > 1) {
      same_ = find_same_loop(*before_.report->model, *loop, *after_.report->model,
                             after_.report->diagnosis->loops);
      unmatched_ = !same_;
    }
    before_.time = same_ ? loop->mean_in_run() : before_.report->window.whole_length();
    after_.time = same_ ? scaled(same_->loop->mean_in_run(), 1 / same_->steps)
                        : after_.report->window.whole_length();
    std::vector<const Finding*> gone;
    for (const auto& [old, now] : changes_) {
      if (now == nullptr && old->fix && !old->of_job && !(same_ && old->paid_once))
        gone.push_back(old);
    }
    const Gain gain = joint_forecast(*before_.report->model, diagnosis, gone,
                                     same_ ? scope : PhaseId(), /*untraced=*/false)
                          .gain;
    const Int steps = same_ ? loop->steady_in_run() : 1;
    predicted_ = {gain.low / steps, gain.high / steps};
    // Of a job's fixes, the largest stands for all.
    for (const auto& [old, now] : changes_) {
      if (now != nullptr || !old->of_job) continue;
      predicted_ = {std::max(predicted_.low, old->gain.low / steps),
                    std::max(predicted_.high, old->gain.high / steps)};
    }
  }

  std::string text(const Terminal& terminal) const {
    constexpr std::string_view kRow = "{:<22}{:>12}{:>12}\n";
    std::string text = terminal.wrap("", before_.report->file + " -> " + after_.report->file) +
                       '\n' + terminal.bold(fmt::format(kRow, "", "before", "after"));
    const auto row = [&](std::string_view name, auto cell) {
      text += fmt::format(kRow, name, cell(before_), cell(after_));
    };
    row(same_ ? "Time a step" : "Time", [&](const Side& side) { return duration_text(side.time); });
    row("GPU busy", [](const Side& side) { return duration_text(side.figures().busy); });
    row("Overlap, of that", [](const Side& side) {
      return percent_text(side.figures().overlapped, side.figures().busy);
    });
    const Ns gained = before_.time - after_.time;
    std::string result = gained >= 0 ? fmt::format("Gained {} ({}).", duration_text(gained),
                                                   speedup_text(share(before_.time, after_.time)))
                                     : fmt::format("Lost {} ({} as long).", duration_text(-gained),
                                                   speedup_text(share(after_.time, before_.time)));
    if (predicted_.most() > 0) {
      const std::string least = duration_text(predicted_.least());
      const std::string most = duration_text(predicted_.most());
      result += " Predicted for the findings that are gone: " +
                (least == most ? most : least + " to " + most) + ".";
    }
    if (unmatched_) {
      result =
          "I cannot tell what was gained: the second trace has no loop like the first one's. The "
          "times above are of the whole runs, set-up included. Mark the same work in both with "
          "an NVTX range, and pass --range.";
    } else if (same_ && same_->steps != 1) {
      result += fmt::format(" One step after does the work of {:.3g} before.", same_->steps);
    }
    text += '\n' + terminal.bold(terminal.wrap("", result));
    for (const Change& change : changes_) {
      const Finding& shown = change.after != nullptr ? *change.after : *change.before;
      const std::string earlier =
          change.status() == "changed" ? duration_text(change.before->gain.low) + ", now " : "";
      text += '\n' + terminal.wrap(
                         fmt::format("{:<9}", change.status()),
                         fmt::format("{}, worth {}{}{}: {}", shown.cause, earlier,
                                     duration_text(shown.gain.low), shown.paid_once ? " once" : "",
                                     remark_text(shown.advice.headline)));
      if (!shown.sites.empty())
        text += site_lines((change.after != nullptr ? after_ : before_).site(shown), "", terminal);
    }
    for (const Side* side : {&before_, &after_}) {
      if (const std::string folded = fold_text(*side->report); !folded.empty())
        text += terminal.wrap("note: ", side->report->file + ": " + folded);
      for (const std::string& warning : side->report->warnings)
        text += terminal.wrap("warning: ", side->report->file + ": " + warning);
    }
    return text;
  }

  Json json() const {
    const auto side_json = [&](const Side& side) {
      return Json{{"trace", side.report->file},
                  {"window_ns", side.report->window.whole_length()},
                  {"time_ns", side.time},
                  {"busy_ns", side.figures().busy},
                  {"overlap_ns", side.figures().overlapped},
                  {"warnings", side.report->warnings}};
    };
    const auto finding_json = [](const Side& side, const Finding* finding) {
      return finding == nullptr
                 ? Json()
                 : Json{{"gain_ns", finding->gain.low},
                        {"site", finding->sites.empty() ? Json() : site_json(side.site(*finding))}};
    };
    return {{"schema_version", kSchemaVersion},
            {"before", side_json(before_)},
            {"after", side_json(after_)},
            {"per_step", same_.has_value()},
            {"comparable", !unmatched_},
            {"gained_ns", before_.time - after_.time},
            {"predicted_low_ns", predicted_.least()},
            {"predicted_high_ns", predicted_.most()},
            {"findings", array_of(changes_, [&](const Change& change) {
               return Json{
                   {"status", change.status()},
                   {"cause", (change.before != nullptr ? change.before : change.after)->cause},
                   {"before", finding_json(before_, change.before)},
                   {"after", finding_json(after_, change.after)}};
             })}};
  }

 private:
  Side before_;
  Side after_;
  std::vector<Change> changes_;
  std::optional<SameLoop> same_;
  bool unmatched_ = false;  // the first has a loop, and the second has none like it
  Gain predicted_;
};

}  // namespace

int diff_command(const DiffOptions& options) {
  if (!options.traces.empty() && options.traces.size() != 2)
    throw Error("diff needs two traces", "or none, for the two newest here");
  const std::vector<std::string> names = options.traces.empty() ? newest_here(2) : options.traces;
  const auto side = [&](const std::string& name) {
    return Side{make_report(choose_traces({name}, {}),
                            {.window = options.window, .exact = options.exact, .may_fold = true})};
  };
  Side before = side(names[0]);
  const Comparison comparison(std::move(before), side(names[1]));
  write_result(options.format == "json" ? json_text(comparison.json())
                                        : comparison.text(Terminal::detect(true)));
  return 0;
}

}  // namespace streamcheck

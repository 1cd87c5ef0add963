#include "src/report/words/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/statistics.h"
#include "base/text.h"

namespace streamcheck {
namespace {

// A range narrower than this share of the time is shown as one figure.
constexpr double kNarrowRange = 0.05;

// A forecast in words: for one step if it is of a loop.
class Scale {
 public:
  Scale(const Forecast& forecast, const Loop* loop)
      : forecast_(forecast),
        steps_(loop != nullptr ? loop->steady_in_run() : 1),
        of_steps_(loop != nullptr && loop->count() > 1) {}

  // "about 23.8 ms (75%)"
  std::string saving(const Gain& gain, bool upper_bound) const {
    if (is_range(gain) && !upper_bound) {
      return fmt::format("{} to {}{} ({} to {})", time(gain.least()), time(gain.most()), unit(),
                         percent(gain.least()), percent(gain.most()));
    }
    const bool at_most = upper_bound || 2 * gain.low < gain.most();
    const Ns figure = at_most ? gain.most() : gain.low;
    return fmt::format("{} {}{} ({})", at_most ? "at most" : "about", time(figure), unit(),
                       percent(figure));
  }

  // "a step from 31.8 ms to about 8.0 ms (4.0x)"
  std::string change(const Gain& gain) const {
    if (!is_range(gain)) return from() + "about " + after(gain.low);
    return from() + fmt::format("between {} and {} ({} to {})", left(gain.least()),
                                left(gain.most()), speedup(gain.least()), speedup(gain.most()));
  }

  bool is_range(const Gain& gain) const {
    return share(gain.most() - gain.least(), forecast_.length) > kNarrowRange;
  }
  std::string from() const {
    return fmt::format("{} from {} to ", of_steps_ ? "a step" : "this", time(forecast_.length));
  }
  std::string after(Ns saved) const { return fmt::format("{} ({})", left(saved), speedup(saved)); }
  std::string time(Ns total) const { return duration_text(total / steps_); }

 private:
  std::string left(Ns saved) const { return time(forecast_.length - saved); }
  std::string speedup(Ns saved) const { return speedup_text(forecast_.speedup(saved)); }
  std::string percent(Ns part) const { return percent_text(part, forecast_.length); }
  std::string_view unit() const { return of_steps_ ? " a step" : ""; }

  Forecast forecast_;
  Int steps_;
  bool of_steps_;
};

std::string promise_text(const Diagnosis& diagnosis) {
  const auto count = std::ranges::count_if(diagnosis.findings, &Finding::sets_verdict);
  const std::string subject = count == 1               ? "the finding below"
                              : count <= kMostFindings ? fmt::format("the {} findings below", count)
                                                       : fmt::format("all {} findings", count);
  const Scale scale(diagnosis.forecast, diagnosis.loop_of(diagnosis.scope));
  const Gain& gain = diagnosis.forecast.gain;
  const Finding* first = &*std::ranges::find_if(diagnosis.findings, &Finding::sets_verdict);
  const auto is_bound = [&](const Finding& finding) {
    return finding.sets_verdict() && finding.advice.upper_bound &&
           (&finding == first ||
            share(finding.after_others.gain.most(), diagnosis.forecast.length) > kNarrowRange);
  };
  if (std::ranges::none_of(diagnosis.findings, is_bound))
    return fmt::format("Fixing {} should take {}.", subject, scale.change(gain));
  // The low estimate keeps host work, on another thread. Where nothing else changes, that is no
  // more than a bound either.
  const auto bound = std::ranges::find_if(diagnosis.findings, is_bound);
  if (bound->cause == "host-work" && !bound->paid_once &&
      share(gain.low, diagnosis.forecast.length) > kNarrowRange) {
    return fmt::format(
        "Fixing {} should take {}about {}, with the host's work beside the GPU's{}.", subject,
        scale.from(), scale.after(gain.low),
        scale.is_range(gain) ? "; with it gone, at best " + scale.after(gain.most()) : "");
  }
  return fmt::format(
      "How much {} can gain depends on work that the trace does not show. The upper "
      "bound is {}{}.",
      subject, scale.from(), scale.after(gain.most()));
}

// Where the loop is not most of the run, its gain is not the run's.
std::string whole_run_text(const Report& report) {
  const Diagnosis& diagnosis = *report.diagnosis;
  if (report.steady_focus() == nullptr) return {};
  const Forecast& run = diagnosis.whole_run;
  return fmt::format(" With what is outside the loop, the run gains {} of {}.",
                     duration_text(run.gain.low), duration_text(run.length));
}

std::string answer_text(const Report& report) {
  const Diagnosis& diagnosis = *report.diagnosis;
  if (diagnosis.serialized) {
    return fmt::format("Serialized{}. {}{}",
                       !diagnosis.scope && diagnosis.loops.main ? " outside its loop" : "",
                       promise_text(diagnosis), whole_run_text(report));
  }
  const bool any = std::ranges::any_of(diagnosis.findings, &Finding::sets_verdict);
  const bool has_set_up = std::ranges::any_of(diagnosis.findings, &Finding::is_set_up);
  return fmt::format("Nothing to gain{}{}: {}.", has_set_up ? " in the steady state" : "",
                     report.files.size() > 1 && !report.is_joined() ? " for this trace" : "",
                     any ? "all fixes together would save " +
                               Scale(diagnosis.forecast, diagnosis.loop_of(diagnosis.scope))
                                   .saving(diagnosis.forecast.gain, true)
                         : "no fix that streamcheck can check is worth making");
}

std::string ordinal(Int number) {
  constexpr std::array kEndings{"th", "st", "nd", "rd"};
  const Int last = number % 10;
  return fmt::format("{}{}", number, kEndings.at(last > 3 || number / 10 % 10 == 1 ? 0 : last));
}

std::string slow_steps_text(const Loop& loop) {
  constexpr std::size_t kMostNamed = 5;
  std::vector<Ns> lengths;
  std::vector<Int> numbers;
  for (const Int step : loop.slow) {
    lengths.push_back(loop.lengths[step]);
    if (numbers.size() < kMostNamed) numbers.push_back(step + 1);
  }
  return fmt::format("{}, at {}: step{} {}{}",
                     loop.slow_every > 0
                         ? "Every " + ordinal(loop.slow_every) + " step is slow"
                         : count_text(std::ssize(loop.slow), "step is slow", "steps are slow"),
                     duration_text(median(lengths)), numbers.size() > 1 ? "s" : "",
                     fmt::join(numbers, ", "), loop.slow.size() > kMostNamed ? " and more" : "");
}

}  // namespace

std::string verdict_text(const Report& report) {
  const Diagnosis& diagnosis = *report.diagnosis;
  switch (diagnosis.confidence()) {
    case Confidence::kGood: break;
    case Confidence::kRough:
      return fmt::format("{} This is rough: {}.", answer_text(report), diagnosis.doubts[0].text);
    case Confidence::kCannotTell:
      return fmt::format("I cannot tell: {}.", diagnosis.doubts[0].text);
  }
  return answer_text(report);
}

std::string saving_text(const Report& report, const Finding& finding) {
  if (!finding.elsewhere.empty() && !finding.of_job)
    return fmt::format("about {} in {}", duration_text(finding.gain.low), finding.elsewhere);
  const Scale scale(finding.alone, report.diagnosis->loop_of(finding.phase));
  const bool bound = finding.advice.upper_bound;
  const Gain& alone = finding.alone.gain;
  if (!finding.advice.after.empty()) {
    return fmt::format("{}, but only once {} is fixed",
                       scale.saving(finding.after_others.gain, bound), finding.advice.after);
  }
  if (!finding.hidden_by.empty()) {
    const bool several =
        std::ranges::count_if(report.diagnosis->findings, &Finding::sets_verdict) > 2;
    return fmt::format(
        fmt::runtime(several ? "{} with the other fixes, above all of {}; alone, {}"
                             : "{}, but only if {} is fixed too; alone, {}"),
        scale.saving(finding.after_others.gain, bound),
        (finding.hidden_by == finding.cause ? "the other " : "") + std::string(finding.hidden_by),
        alone.most() > 0 ? scale.time(alone.most()) : "nothing");
  }
  return scale.saving(alone, bound) + (finding.paid_once ? ", once" : "");
}

std::string when_text(const Report& report, const Finding& finding) {
  const Loops& loops = report.diagnosis->loops;
  std::string text =
      finding.every > 0 ? "its cost comes every " + ordinal(finding.every) + " step" : "";
  if (finding.phase && finding.phase != loops.main) {
    const Phase& phase = loops.phases[finding.phase];
    text += fmt::format("{}in the loop from {} to {}", text.empty() ? "" : ", ",
                        duration_text(report.window.whole_time(phase.start)),
                        duration_text(report.window.whole_time(phase.end)));
  }
  return text;
}

std::string fold_text(const Report& report) {
  if (!report.window.folded) return {};
  const std::array<Int, 3>& operations = report.trace.fold.operations;
  return fmt::format(
      "all of this long run was counted, and {} of it analyzed, in {} that stand for the rest. "
      "Other "
      "counts and sums are estimated from those; --exact analyzes all",
      percent_text(std::ssize(report.trace.ops), operations[0] + operations[1] + operations[2]),
      count_text(std::ssize(report.window.spans), "stretch", "stretches"));
}

std::vector<std::string> loops_text(const Report& report) {
  const Window::Marks& marks = report.window.marks;
  const Loop* main = report.diagnosis ? report.diagnosis->loops.main_loop() : nullptr;
  std::vector<std::string> lines;
  if (marks.lengths.size() > 1) {
    lines.push_back(fmt::format("{} of '{}', the median taking {}",
                                count_text(report.marked_steps(), "step"), marks.name,
                                duration_text(median(marks.lengths))));
  } else if (main != nullptr && marks.lengths.empty()) {
    lines.push_back(fmt::format(
        "{}, steady after {}: {} each, GPU busy {}", count_text(main->count_in_run(), "step"),
        duration_text(report.window.whole_time(main->from)), duration_text(main->mean_in_run()),
        percent_text(main->busy, main->until - main->from)));
  }
  if (main == nullptr) return lines;
  // Every program has a few, which matter only if they have a share of the time.
  Ns extra = 0;
  for (const Int step : main->slow) extra += main->lengths[step] - main->median_step;
  if (share(extra, main->until - main->from) > kNarrowRange)
    lines.push_back(slow_steps_text(*main));
  const Diagnosis& diagnosis = *report.diagnosis;
  for (const PhaseId id : diagnosis.loops.phases.ids()) {
    const Phase& phase = diagnosis.loops.phases[id];
    if (!phase.loop || id == diagnosis.loops.main) continue;
    const Forecast& forecast = diagnosis.phases[id];
    lines.push_back(fmt::format(
        "Another loop, from {} to {}: {} of {}; {}",
        duration_text(report.window.whole_time(phase.start)),
        duration_text(report.window.whole_time(phase.end)),
        count_text(phase.loop->count_in_run(), "step"), duration_text(phase.loop->mean_in_run()),
        forecast.most_share() >= report.request.calibration.worth_fixing
            ? "serialized, with " + Scale(forecast, &*phase.loop).saving(forecast.gain, false) +
                  " to gain"
            : "nothing to gain"));
  }
  return lines;
}

}  // namespace streamcheck

#include "src/report/diagnosis_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analyzer/statistics.h"
#include "analyzer/wording.h"
#include "src/report/site_text.h"
#include "src/settings.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostFindings = 5;
constexpr std::size_t kMostSites = 3;
// A range narrower than this share of the window is shown as one figure.
constexpr double kNarrowRange = 0.05;

// What gains are measured against: the window, or one step of the steady state.
class Scale {
 public:
  explicit Scale(Ns length, Int steps = 1) : length_(length), steps_(steps) {}

  bool is_range(const Gain& gain) const {
    return share(gain.most() - gain.least(), length_) > kNarrowRange;
  }

  // "about 23.8 ms (75%)"
  std::string saving(const Gain& gain, bool upper_bound) const {
    if (is_range(gain)) {
      return fmt::format("{} to {}{} ({} to {})", time(gain.least()), time(gain.most()), unit(),
                         percent(gain.least()), percent(gain.most()));
    }
    const bool at_most = upper_bound || 2 * gain.low < gain.most();
    const Ns figure = at_most ? gain.most() : gain.low;
    return fmt::format("{} {}{} ({})", at_most ? "at most" : "about", time(figure), unit(),
                       percent(figure));
  }

  // "this from 31.8 ms to about 8.0 ms (4.0x)"
  std::string change(const Gain& gain) const {
    const auto speed_up = [&](Ns saved) { return share(length_, left(saved)); };
    const std::string before =
        fmt::format("{} from {} to ", steps_ > 1 ? "a step" : "this", time(length_));
    if (!is_range(gain))
      return before + fmt::format("about {} ({:.1f}x)", time(left(gain.low)), speed_up(gain.low));
    return before + fmt::format("between {} and {} ({:.1f}x to {:.1f}x)", time(left(gain.least())),
                                time(left(gain.most())), speed_up(gain.least()),
                                speed_up(gain.most()));
  }

  std::string time(Ns total) const { return duration_text(total / steps_); }

 private:
  Ns left(Ns saved) const { return std::max<Ns>(1, length_ - saved); }
  std::string percent(Ns part) const { return percent_text(std::min(part, length_), length_); }
  std::string_view unit() const { return steps_ > 1 ? " a step" : ""; }

  Ns length_;
  Int steps_;
};

class Writer {
 public:
  Writer(const Report& report, const Diagnosis& diagnosis, const Terminal& terminal, bool all)
      : report_(report),
        diagnosis_(diagnosis),
        terminal_(terminal),
        all_(all),
        whole_(report.window.length()),
        steady_(report.steady_focus() != nullptr
                    ? Scale(report.steady_focus()->length(), report.step_count())
                    : whole_) {}

  std::string run() && {
    std::vector<const Finding*> decisive;
    std::vector<const Finding*> set_up;
    std::vector<const Finding*> elsewhere;
    for (const Finding& finding : diagnosis_.findings) {
      auto& aside = finding.elsewhere.empty() ? set_up : elsewhere;
      (diagnosis_.sets_verdict(finding) ? decisive : aside).push_back(&finding);
    }
    text_ += terminal_.bold(terminal_.wrap("", verdict(decisive, !set_up.empty())));
    // With no lasting fault to name, the limit is the answer to why nothing overlaps.
    const bool limit_first =
        !diagnosis_.serialized || std::ranges::all_of(diagnosis_.findings, &Finding::paid_once);
    if (limit_first) add_limit("The limit is");

    const std::size_t most = all_ ? diagnosis_.findings.size() : kMostFindings;
    for (const Finding* finding : decisive | std::views::take(most)) add_finding(*finding);
    if (!set_up.empty() && shown_ < most)
      text_ += '\n' + terminal_.bold("Paid once, however long the program runs:\n");
    for (const Finding* finding : set_up | std::views::take(most - shown_)) add_finding(*finding);
    if (!elsewhere.empty()) text_ += '\n' + terminal_.bold("Only in the other traces:\n");
    for (const Finding* finding : elsewhere | std::views::take(most)) add_finding(*finding);
    if (const auto rest = static_cast<Int>(diagnosis_.findings.size() - shown_); rest > 0) {
      text_ += fmt::format("\n{} left out; --all shows everything.\n",
                           count_text(rest, "smaller finding is", "smaller findings are"));
    }
    if (!limit_first) add_limit("After these fixes, the limit is");
    add_caveats();
    return std::move(text_);
  }

 private:
  std::string verdict(const std::vector<const Finding*>& findings, bool has_set_up) const {
    if (!diagnosis_.serialized) {
      return fmt::format("Nothing to gain{}{}: {}.", has_set_up ? " in the steady state" : "",
                         report_.files.size() > 1 ? " for this trace" : "",
                         findings.empty() ? "no fix that streamcheck can check would save even 1%"
                                          : "all fixes together would save " +
                                                steady_.saving(diagnosis_.decisive, true));
    }
    const bool bound = std::ranges::any_of(
        findings, [](const Finding* finding) { return finding->advice.upper_bound; });
    return fmt::format(
        "Serialized. Fixing the {} below {} take {}.",
        findings.size() == 1 ? "finding" : fmt::format("{} findings", findings.size()),
        bound ? "could at best" : "should", steady_.change(diagnosis_.decisive));
  }

  std::string saving(const Finding& finding) const {
    if (!finding.elsewhere.empty())
      return fmt::format("about {} in {}", duration_text(finding.gain.low), finding.elsewhere);
    const Scale& scale = finding.paid_once ? whole_ : steady_;
    const bool bound = finding.advice.upper_bound;
    if (!finding.hidden_by.empty()) {
      return fmt::format(
          "{}, but only if {} is fixed too; alone, {}", scale.saving(finding.marginal, bound),
          (finding.hidden_by == finding.cause ? "the other " : "") + std::string(finding.hidden_by),
          finding.gain.most() > 0 ? scale.time(finding.gain.most()) : "nothing");
    }
    std::string text = scale.saving(finding.gain, bound);
    if (finding.paid_once) {
      text += ", once";
    } else if (const Int steps = std::ssize(report_.window.steps); steps > 1) {
      text += fmt::format(", or {} a step", duration_text(finding.gain.low / steps));
    }
    if (finding.gain_without_recorder) {
      text += fmt::format("; about {} when not being recorded",
                          scale.time(*finding.gain_without_recorder));
    }
    return text;
  }

  void add_sites(const Finding& finding) {
    const std::size_t most = all_ ? finding.sites.size() : kMostSites;
    for (const SiteUse& use : finding.sites | std::views::take(most)) {
      const Site& site = report_.trace.sites[use.site];
      text_ += site_lines(
          site, finding.sites.size() > 1 ? fmt::format(" ({})", count_text(use.calls, "call")) : "",
          terminal_);
      lacks_lines_ = lacks_lines_ || (site.file.empty() && !site.module.empty());
    }
    if (finding.sites.size() > most) {
      text_ += fmt::format("       and {}\n",
                           count_text(static_cast<Int>(finding.sites.size() - most), "more place"));
    }
  }

  void add_finding(const Finding& finding) {
    const Advice& advice = finding.advice;
    text_ += '\n';
    text_ += terminal_.bold(terminal_.wrap(fmt::format("{}. ", ++shown_),
                                           fmt::format("{}: {}", finding.cause, advice.headline)));
    add_sites(finding);
    if (report_.files.size() > 1)
      text_ += fmt::format("   seen in:  {} of {} traces\n", finding.traces, report_.files.size());
    text_ += terminal_.wrap("   saves:    ", saving(finding));
    text_ += terminal_.wrap("   evidence: ",
                            advice.evidence + (advice.inferred ? " (Inferred from timing.)" : ""));
    text_ += terminal_.wrap("   fix:      ", advice.fix);
    text_ += terminal_.wrap("   check:    ", advice.check);
    if (setting_for(finding.cause) != nullptr)
      text_ += "   test:     streamcheck try -- COMMAND  (needs no rebuild)\n";
    text_ += fmt::format("   more:     streamcheck explain {}\n", finding.cause);
  }

  void add_limit(std::string_view lead) {
    const Limit& limit = diagnosis_.limits.front();
    text_ += '\n';
    text_ += terminal_.wrap("", fmt::format("{} {}: {}", lead, limit.cause, limit.text));
  }

  void add_caveats() {
    const Ns length = report_.window.length();
    text_ += '\n';
    if (lacks_lines_)
      text_ += terminal_.wrap("hint: ",
                              "compile with -g, and do not strip, to get files and lines. It does "
                              "not slow the program down.");
    if (!diagnosis_.findings.empty() && report_.trace.sites.empty()) {
      text_ += terminal_.wrap(
          "hint: ",
          "this trace has no call stacks. Record with `streamcheck run` to get files and lines.");
    }
    if (diagnosis_.priced_share < 1) {
      text_ += terminal_.wrap(
          "sampled: ", fmt::format("gains come from {:.0f}% of this long run, and were checked "
                                   "against a replay of all of it; --exact uses no sample",
                                   std::ceil(100 * diagnosis_.priced_share)));
    }
    for (const NotChecked& skipped : diagnosis_.not_checked) {
      text_ +=
          terminal_.wrap("not checked: ", fmt::format("{}: {}", skipped.cause, skipped.reason));
    }
    text_ +=
        terminal_.wrap("model: ", fmt::format("the unchanged replay takes {} of the recorded time; "
                                              "{} is unexplained; recording added {}",
                                              percent_text(diagnosis_.replay, length),
                                              percent_text(diagnosis_.unexplained, length),
                                              percent_text(diagnosis_.recorder_cost, length)));
  }

  const Report& report_;
  const Diagnosis& diagnosis_;
  const Terminal& terminal_;
  bool all_;
  Scale whole_;
  Scale steady_;
  std::string text_;
  std::size_t shown_ = 0;
  bool lacks_lines_ = false;
};

}  // namespace

std::string diagnosis_text(const Report& report, const Diagnosis& diagnosis,
                           const Terminal& terminal, bool all) {
  return Writer(report, diagnosis, terminal, all).run();
}

}  // namespace streamcheck

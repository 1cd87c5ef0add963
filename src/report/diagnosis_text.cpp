#include "src/report/diagnosis_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "analyzer/statistics.h"
#include "analyzer/wording.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostFindings = 5;
constexpr std::size_t kMostSites = 3;
// A range narrower than this share of the window is shown as one figure.
constexpr double kNarrowRange = 0.05;

class Writer {
 public:
  Writer(const Report& report, const Diagnosis& diagnosis, const Terminal& terminal, bool all)
      : report_(report),
        diagnosis_(diagnosis),
        terminal_(terminal),
        all_(all),
        length_(report.window.length()) {}

  std::string run() && {
    std::vector<const Finding*> decisive;
    std::vector<const Finding*> set_up;
    for (const Finding& finding : diagnosis_.findings)
      (diagnosis_.sets_verdict(finding) ? decisive : set_up).push_back(&finding);
    text_ += terminal_.bold(terminal_.wrap("", verdict(decisive, !set_up.empty())));
    const std::size_t most = all_ ? diagnosis_.findings.size() : kMostFindings;
    for (const Finding* finding : decisive | std::views::take(most)) add_finding(*finding);
    if (!set_up.empty() && shown_ < most)
      text_ += '\n' + terminal_.bold("Paid once, whatever the number of rounds:\n");
    for (const Finding* finding : set_up | std::views::take(most - shown_)) add_finding(*finding);
    if (shown_ < diagnosis_.findings.size()) {
      text_ += fmt::format("\n{} left out; --all shows them.\n",
                           count_text(static_cast<Int>(diagnosis_.findings.size() - shown_),
                                      "smaller finding is", "smaller findings are"));
    }
    add_closing();
    return std::move(text_);
  }

 private:
  bool is_range(const Gain& gain) const {
    return share(gain.most() - gain.least(), length_) > kNarrowRange;
  }

  std::string verdict(const std::vector<const Finding*>& findings, bool has_set_up) const {
    const Gain& gain = diagnosis_.decisive;
    if (!diagnosis_.serialized) {
      return fmt::format(
          "Nothing to gain{}: {}.", has_set_up ? " in the steady state" : "",
          findings.empty()
              ? "no fix that streamcheck can check would save even 1%"
              : fmt::format("all fixes together would save at most {} ({})",
                            duration_text(gain.most()), percent_text(gain.most(), length_)));
    }
    const auto speed_up = [&](Ns saved) {
      return share(length_, std::max<Ns>(1, length_ - saved));
    };
    const bool bound = std::ranges::any_of(
        findings, [](const Finding* finding) { return finding->advice.upper_bound; });
    const std::string outcome =
        is_range(gain) ? fmt::format("between {} and {} ({:.1f}x to {:.1f}x)",
                                     duration_text(length_ - gain.least()),
                                     duration_text(length_ - gain.most()), speed_up(gain.least()),
                                     speed_up(gain.most()))
                       : fmt::format("about {} ({:.1f}x)", duration_text(length_ - gain.low),
                                     speed_up(gain.low));
    return fmt::format(
        "Serialized. Fixing the {} below {} take this from {} to {}{}.",
        findings.size() == 1 ? "finding" : fmt::format("{} findings", findings.size()),
        bound ? "could" : "should", duration_text(length_), outcome, bound ? ", at best" : "");
  }

  std::string amount(const Gain& gain, bool upper_bound) const {
    if (is_range(gain)) {
      return fmt::format("{} to {} ({} to {})", duration_text(gain.least()),
                         duration_text(gain.most()), percent_text(gain.least(), length_),
                         percent_text(gain.most(), length_));
    }
    const Ns figure = 2 * gain.low < gain.most() ? gain.most() : gain.low;
    return fmt::format("{} {} ({})", upper_bound || figure != gain.low ? "at most" : "about",
                       duration_text(figure), percent_text(figure, length_));
  }

  std::string saving(const Finding& finding) const {
    const bool bound = finding.advice.upper_bound;
    std::string text = amount(finding.gain, bound);
    if (!finding.hidden_by.empty()) {
      text = fmt::format("{} once the other findings are fixed too, {} above all; alone, {}",
                         amount(finding.marginal, bound), finding.hidden_by,
                         finding.gain.most() > 0 ? duration_text(finding.gain.most()) : "nothing");
    } else if (const Int steps = std::ssize(report_.window.steps);
               steps > 1 && !finding.paid_once) {
      text += fmt::format(", or {} a step", duration_text(finding.gain.low / steps));
    }
    if (finding.paid_once) text += ", once";
    if (finding.gain_without_recorder && finding.hidden_by.empty()) {
      text += fmt::format("; about {} when not being recorded",
                          duration_text(*finding.gain_without_recorder));
    }
    return text;
  }

  void add_sites(const Finding& finding) {
    const std::size_t most = all_ ? finding.sites.size() : kMostSites;
    for (const SiteUse& use : finding.sites | std::views::take(most)) {
      const Site& site = report_.trace.sites[use.site];
      text_ += terminal_.wrap(
          "   --> ", site_text(site) + (finding.sites.size() > 1
                                            ? fmt::format(" ({})", count_text(use.calls, "call"))
                                            : ""));
      lacks_lines_ = lacks_lines_ || (site.file.empty() && !site.module.empty());
      if (site.source.empty()) continue;
      const std::string lead = fmt::format("   {:>5} | ", site.line);
      std::string line = lead + fit(site.source, terminal_.width - lead.size());
      line.erase(line.find_last_not_of(' ') + 1);
      text_ += line + '\n';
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
    text_ += terminal_.wrap("   saves:    ", saving(finding));
    text_ += terminal_.wrap("   evidence: ",
                            advice.evidence + (advice.inferred ? " (Inferred from timing.)" : ""));
    text_ += terminal_.wrap("   fix:      ", advice.fix);
    text_ += terminal_.wrap("   check:    ", advice.check);
    text_ += fmt::format("   more:     streamcheck explain {}\n", finding.cause);
  }

  void add_closing() {
    const Limit& limit = diagnosis_.limits.front();
    text_ += '\n';
    text_ += terminal_.wrap("", fmt::format("The limit{} is {}: {}",
                                            diagnosis_.findings.empty() ? "" : " after these fixes",
                                            limit.cause, limit.text));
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
    for (const NotChecked& skipped : diagnosis_.not_checked) {
      text_ +=
          terminal_.wrap("not checked: ", fmt::format("{}: {}", skipped.cause, skipped.reason));
    }
    text_ +=
        terminal_.wrap("model: ", fmt::format("the unchanged replay takes {} of the recorded time; "
                                              "{} is unexplained; recording cost about {}",
                                              percent_text(diagnosis_.replay, length_),
                                              percent_text(diagnosis_.unexplained, length_),
                                              percent_text(diagnosis_.recorder_cost, length_)));
  }

  const Report& report_;
  const Diagnosis& diagnosis_;
  const Terminal& terminal_;
  bool all_;
  Ns length_;
  std::string text_;
  std::size_t shown_ = 0;
  bool lacks_lines_ = false;
};

}  // namespace

std::string diagnosis_text(const Report& report, const Diagnosis& diagnosis,
                           const Terminal& terminal, bool all) {
  return Writer(report, diagnosis, terminal, all).run();
}

std::string site_text(const Site& site) {
  if (site.backward && site.file.empty()) return "the backward pass, on PyTorch's autograd thread";
  std::string text;
  if (!site.file.empty()) {
    text = fmt::format("{}:{} in {}", std::filesystem::path(site.file).filename().string(),
                       site.line, site.function);
  } else if (!site.function.empty()) {
    text = fmt::format("{}+{:#x} in {}", site.function, site.offset, site.module);
  } else if (!site.module.empty()) {
    text = fmt::format("{}+{:#x}", site.module, site.offset);
  } else {
    return "inside " + site.library;
  }
  return site.library.empty() ? text : fmt::format("{}, through {}", text, site.library);
}

}  // namespace streamcheck

#include "src/report/text/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/text.h"
#include "src/report/words/settings.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostSites = 3;

bool can_be_tried(const Finding& finding) {
  return setting_for(finding.cause) != nullptr ||
         (std::ranges::count(kIntervenedCauses, finding.cause) > 0 && !finding.paid_once &&
          !(finding.assessment && finding.assessment->safety == Safety::kNeeded));
}

class Writer {
 public:
  Writer(const Report& report, const Diagnosis& diagnosis, const Terminal& terminal, bool all)
      : report_(report), diagnosis_(diagnosis), terminal_(terminal), all_(all) {}

  std::string run() && {
    std::vector<const Finding*> decisive;
    std::vector<const Finding*> set_up;
    std::vector<const Finding*> elsewhere;
    for (const Finding& finding : diagnosis_.findings) {
      auto& aside = finding.elsewhere.empty() ? set_up : elsewhere;
      (finding.sets_verdict() ? decisive : aside).push_back(&finding);
    }
    text_ += terminal_.bold(terminal_.wrap("", verdict_text(report_)));
    // With no fault to name, the limit is the answer to why nothing overlaps.
    const bool can_tell = diagnosis_.confidence() != Confidence::kCannotTell;
    const bool limit_first = !diagnosis_.serialized;
    if (limit_first && can_tell) add_limit("The limit is");
    if (!can_tell && !decisive.empty())
      text_ += '\n' + terminal_.bold("As far as the trace goes:\n");
    add_findings(decisive);
    add_set_up(set_up);
    if (!elsewhere.empty()) text_ += '\n' + terminal_.bold("Only in the other traces:\n");
    add_findings(elsewhere);
    if (!limit_first && can_tell) add_limit("After these fixes, the limit is");
    add_caveats();
    return std::move(text_);
  }

 private:
  void add_findings(const std::vector<const Finding*>& findings) {
    const Int most = all_ ? std::ssize(findings) : kMostFindings;
    for (const Finding* finding : findings | std::views::take(most)) add_finding(*finding);
    if (const Int rest = std::ssize(findings) - most; rest > 0) {
      text_ += fmt::format("\n{} left out; --all shows everything.\n",
                           count_text(rest, "smaller finding is", "smaller findings are"));
    }
  }

  void add_set_up(const std::vector<const Finding*>& findings) {
    if (findings.empty()) return;
    text_ += '\n';
    if (all_) {
      text_ += terminal_.bold("Paid once, however long the program runs:\n");
      return add_findings(findings);
    }
    std::vector<std::string> costs;
    for (const Finding* finding : findings | std::views::take(kMostFindings))
      costs.push_back(
          fmt::format("{} {}", finding->cause, duration_text(finding->alone.gain.most())));
    text_ += terminal_.wrap("Paid once: ",
                            fmt::format("{}; --all shows where.", fmt::join(costs, ", ")));
  }

  void add_sites(const Finding& finding) {
    const std::size_t most = all_ ? finding.sites.size() : kMostSites;
    for (const SiteUse& use : finding.sites | std::views::take(most)) {
      const Site& site = report_.trace.sites[use.site];
      text_ += site_lines(
          site, finding.sites.size() > 1 ? fmt::format(" ({})", count_text(use.calls, "call")) : "",
          terminal_);
      lacks_lines_ = lacks_lines_ || (site.file.empty() && site.offset != 0);
    }
    if (finding.sites.size() > most) {
      text_ += fmt::format("       and {}\n",
                           count_text(static_cast<Int>(finding.sites.size() - most), "more place"));
    }
  }

  void add_finding(const Finding& finding) {
    const Advice& advice = finding.advice;
    text_ += '\n';
    text_ += terminal_.bold(
        terminal_.wrap(fmt::format("{}. ", ++shown_),
                       fmt::format("{}: {}", finding.cause, remark_text(advice.headline))));
    add_sites(finding);
    if (report_.files.size() > 1 && finding.cause != kLateRank)
      text_ += fmt::format("   seen in:  {} of {} traces\n", finding.traces, report_.files.size());
    if (const std::string when = when_text(report_, finding); !when.empty())
      text_ += terminal_.wrap("   when:     ", when);
    text_ += terminal_.wrap("   saves:    ", saving_text(report_, finding));
    if (const std::string host = host_text(advice.host); !host.empty())
      text_ += terminal_.wrap("   host:     ", host);
    text_ +=
        terminal_.wrap("   evidence: ", evidence_text(advice.evidence) +
                                            (advice.inferred ? " (Inferred from timing.)" : ""));
    if (finding.assessment) text_ += terminal_.wrap("   safety:   ", safety_text(finding));
    text_ += terminal_.wrap("   fix:      ", advice.fix);
    text_ += terminal_.wrap("   check:    ", advice.check);
    if (can_be_tried(finding))
      text_ += "   test:     streamcheck try -- COMMAND  (needs no rebuild)\n";
    text_ += fmt::format("   more:     streamcheck explain {}\n", finding.cause);
  }

  void add_limit(std::string_view lead) {
    const Limit& limit = diagnosis_.limits.front();
    text_ += '\n';
    text_ += terminal_.wrap("", fmt::format("{} {}: {}", lead, limit.cause, limit_text(limit)));
  }

  void add_caveats() {
    const Ns length = report_.window.whole_length();
    text_ += '\n';
    if (lacks_lines_)
      text_ += terminal_.wrap("hint: ",
                              "compile with -g, and do not strip, to get files and lines. It does "
                              "not slow the program down.");
    const auto is_place = [](const Site& site) {
      return !site.file.empty() || !site.module.empty();
    };
    const bool from_profiler =
        report_.trace.evidence.between_calls == Evidence::BetweenCalls::kOperators;
    if (!diagnosis_.findings.empty() && std::ranges::none_of(report_.trace.sites, is_place)) {
      text_ += terminal_.wrap(
          "hint: ", fmt::format("this trace has no call stacks. Record with `streamcheck run`{} to "
                                "get files and lines.",
                                from_profiler ? ", or profile with with_stack=True," : ""));
    } else if (!diagnosis_.findings.empty() && from_profiler) {
      text_ += terminal_.wrap(
          "hint: ",
          "PyTorch's profiler may give the line where a function begins, and not the "
          "one that ran. `streamcheck run` gives that.");
    }
    if (diagnosis_.graph_nodes_weigh) {
      text_ += terminal_.wrap("hint: ",
                              "recording each node of its graphs slowed this run. `streamcheck run "
                              "--graphs whole` costs less, and sees nothing inside them.");
    }
    if (diagnosis_.priced_share < 1 && !report_.window.folded) {
      text_ += terminal_.wrap("sampled: ",
                              fmt::format("gains come from {:.0f}% of this run, and were checked "
                                          "against a replay of all of it; --exact uses no sample",
                                          std::ceil(100 * diagnosis_.priced_share)));
    }
    // The verdict has the first.
    for (const Doubt& doubt : diagnosis_.doubts | std::views::drop(1))
      text_ += terminal_.wrap("doubt: ", doubt.text);
    for (const NotChecked& skipped : diagnosis_.not_checked) {
      text_ +=
          terminal_.wrap("not checked: ", fmt::format("{}: {}", skipped.cause, skipped.reason));
    }
    const Ns added = std::max<Ns>(0, diagnosis_.traced_scope - diagnosis_.untraced_scope);
    text_ += terminal_.wrap(
        "model: ",
        fmt::format("the unchanged replay takes {} of the recorded time; {} is unexplained; "
                    "recording added {}, which gains leave out",
                    percent_text(diagnosis_.replay, length),
                    percent_text(diagnosis_.unexplained, length),
                    percent_text(added, diagnosis_.untraced_scope)));
    if (report_.is_joined() && report_.communication->joined->recorded_step > 0) {
      const Communication::Joined& job = *report_.communication->joined;
      text_ += terminal_.wrap(
          "job: ", fmt::format("all ranks replayed together take {} of the recorded step",
                               percent_text(job.replayed_step, job.recorded_step)));
    }
  }

  const Report& report_;
  const Diagnosis& diagnosis_;
  const Terminal& terminal_;
  bool all_;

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

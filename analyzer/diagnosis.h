#pragma once

// The answer to "why was this serialized?".

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/causes/cause.h"
#include "analyzer/limits.h"
#include "analyzer/pricer.h"
#include "analyzer/steady_state.h"

namespace streamcheck {

struct SiteUse {
  SiteId site{};
  Int calls = 0;
  Ns cost = 0;
};

struct Finding {
  std::string_view cause{};
  Advice advice{};
  Gain gain{};  // of this fix alone
  // What it adds once all other findings are fixed.
  Gain marginal{};
  // Set if it gains much more together with another cause's fix, which then hides it.
  std::string_view hidden_by{};
  std::optional<Ns> gain_without_recorder{};
  bool paid_once = false;
  Int calls = 0;
  std::vector<SiteUse> sites{};  // the costliest first
  // Where the findings of several traces are merged: how many have it, and, if the trace that the
  // report is about does not, the one that its figures are from.
  Int traces = 1;
  std::string elsewhere{};
};

struct NotChecked {
  std::string_view cause;
  std::string_view reason;
};

struct Diagnosis {
  bool serialized = false;
  Ns replay = 0;  // the length of the unedited replay
  // Where the program has a steady state, findings that are paid once do not set the verdict.
  bool steady = false;
  std::optional<SteadyState> steps{};  // found only where no range was asked for
  std::vector<Finding> findings{};
  Gain combined{};  // of all findings
  Gain decisive{};  // of those that set the verdict
  std::vector<Limit> limits{};
  std::array<Ns, kReasonCount> waits{};
  Ns unexplained = 0;
  Ns recorder_cost = 0;
  std::vector<NotChecked> not_checked{};
  std::vector<std::string> warnings{};

  bool sets_verdict(const Finding& finding) const {
    return finding.elsewhere.empty() && (!steady || !finding.paid_once);
  }
};

Diagnosis diagnose(const Trace& trace, const Window& window);

}  // namespace streamcheck

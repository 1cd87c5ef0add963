#pragma once

// The answer to "why was this serialized?".

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/finding.h"
#include "analyzer/limits.h"
#include "analyzer/steady_state.h"

namespace streamcheck {

// A smaller gain is within the run-to-run noise of most programs: not worth calling them
// serialized.
inline constexpr double kWorthFixing = 0.05;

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
  Ns steady_length = 0;  // the window, less what is paid once if there is a steady state
  Gain combined{};       // of all findings
  Gain decisive{};       // of those that set the verdict
  std::vector<Limit> limits{};
  std::array<Ns, kReasonCount> waits{};
  Ns unexplained = 0;
  Ns recorder_cost = 0;
  double priced_share = 1;  // of the run's calls; less where gains come from a sample
  std::vector<NotChecked> not_checked{};
  std::vector<std::string> warnings{};

  StepId warm_up_end() const { return steps ? steps->first : StepId(0); }
  bool sets_verdict(const Finding& finding) const {
    return finding.elsewhere.empty() && (!steady || !finding.paid_once);
  }
};

struct DiagnosisOptions {
  bool find_steps = true;
  bool exact = false;  // never price on a sample
};

Diagnosis diagnose(const Model& model, const DiagnosisOptions& options);

}  // namespace streamcheck

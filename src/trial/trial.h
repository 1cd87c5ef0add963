#pragma once

// `try`: record, choose the fixes, check each, time each, and then do both for all together.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "src/terminal/terminal.h"
#include "src/trial/checker.h"
#include "src/trial/interventions.h"
#include "src/trial/timing.h"

namespace streamcheck {

struct TrialRequest {
  std::vector<std::string> command{};
  int runs = 5;
  WindowRequest window{};
  std::string verify{};
  std::vector<std::string> forced{};
  bool data = false;
  Ns timeout = 0;  // 0 to go by the first run
};

// One fix, or several together.
struct Variant {
  Interventions parts{};
  Scope scope{};
  std::optional<double> predicted{};
  Verdict verdict{};
  std::optional<Speedup> work{};   // of a step, or of the window
  std::optional<Speedup> whole{};  // from the program's start to its exit

  bool removes_order() const;
  // One slow run can widen an interval over 1, so a much longer median is enough.
  bool slows() const {
    return work && (work->is_slower() || whole->is_slower() || whole->factor < 0.9);
  }
  // A fix that removes no order cannot change results, so it needs no proof that it did not.
  bool is_worth_keeping() const {
    return work && work->is_faster() && !slows() && !verdict.is_suspect &&
           (verdict.results == Results::kSame || !removes_order());
  }
};

struct Trial {
  std::vector<std::string> command{};
  std::map<std::string, std::string> digests{};  // of its files, when they were recorded
  std::unique_ptr<Report> report{};
  std::vector<Intervention> interventions{};
  std::vector<Variant> fixes{};  // one for each of those
  std::optional<Variant> together{};
  bool timed_by_recorder = false;
  int runs = 0;
  // Set if the status changed where nothing should have changed it.
  std::string anomaly{};
  std::string saved_as{};

  // The one that is worth keeping and saves most; null if none is.
  const Variant* best() const;
  // With what `apply` needs to know the program again.
  Plan plan_of(const Interventions& parts) const;
  // From 1.
  Int number_of(const Intervention* part) const { return part - interventions.data() + 1; }
};

// It says on stderr how often it will run the program.
Trial run_trial(const TrialRequest& request);

std::string trial_text(const Trial& trial, const Terminal& terminal);
std::string trial_json(const Trial& trial);

}  // namespace streamcheck

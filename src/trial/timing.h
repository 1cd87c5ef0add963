#pragma once

// How long a variant's work takes, and how sure a difference is.

#include <optional>
#include <vector>

#include "src/report/report.h"
#include "src/trial/runner.h"

namespace streamcheck {

// What is timed: the main loop's steady steps, or the window.
struct Scope {
  PhaseId loop{};
  Int steps = 1;             // between the marks
  std::vector<Int> marks{};  // none if the library cannot tell where it begins and ends
};
Scope find_scope(const Report& report, const Run& survey, PhaseId loop);

// The length of a step, or of the window, in another recording. Nothing if it has no such loop.
std::optional<Ns> length_in(const std::filesystem::path& trace, const Report& report,
                            const Scope& scope);

// How many times faster one set of runs is than another.
struct Speedup {
  Ns before = 0;  // medians
  Ns after = 0;
  double factor = 1;
  double low = 1;
  double high = 1;

  // A few runs can agree on a difference of a hundredth by chance.
  bool is_faster() const { return low > 1 && factor > 1.01; }
  bool is_slower() const { return high < 1 && factor < 0.99; }
};
// The median of the ratios of all pairs of runs, with the interval of the Mann-Whitney test, which
// presumes no distribution. It holds 95% from four runs of each; with fewer it is all the ratios.
Speedup compare_runs(const std::vector<Ns>& before, const std::vector<Ns>& after);

}  // namespace streamcheck

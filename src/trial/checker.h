#pragma once

// Whether a changed program still gives its results. These runs are never timed.

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "src/report/report.h"
#include "src/trial/runner.h"

namespace streamcheck {

enum class Results : std::uint8_t { kNotTried, kSame, kDiffer, kUnverifiable };
constexpr auto spellings(Results /*tag*/) {
  return std::to_array<std::string_view>({"not-tried", "same", "differ", "unverifiable"});
}

struct Verdict {
  Results results{};
  std::string reason{};
  bool is_suspect = false;      // it differs, or there is evidence of a race
  bool ends_otherwise = false;  // its status changed
  Int issues = 0;               // of its run
};

class Checker {
 public:
  static constexpr int kUnchangedRuns = 2;
  static constexpr int kMostUnchangedRuns = kUnchangedRuns + 1;
  static int runs_for(bool removes_order) { return removes_order ? 3 : 1; }

  // Runs the unchanged program, with each of these marks in turn. The runner's trace must still be
  // that of `survey`. Throws if `judge` rejects the unchanged program.
  Checker(Runner& runner, const Run& survey, const Report& report, std::string judge,
          const std::array<std::vector<Int>, kUnchangedRuns>& marks);

  Verdict check(const Plan& plan, bool removes_order);
  // For the runner's last run, of a changed program. Nothing if its status and its output are
  // right.
  std::optional<Verdict> fault_of(const Run& run) const;

  const std::array<Run, kUnchangedRuns>& unchanged() const { return unchanged_; }

 private:
  Verdict compare(const Run& run) const;
  std::optional<Verdict> look_for_races(const Plan& plan);

  Runner& runner_;
  std::string judge_;
  std::optional<int> status_;
  std::array<Run, kUnchangedRuns> unchanged_;
  bool can_hash_ = true;
  bool repeats_itself_ = true;
  std::string blind_spot_;       // why equal hashes would prove nothing; empty if they would
  std::string output_;           // its digest, if that is the same in every unchanged run
  bool shares_memory_ = false;   // kernels and the host use the same
  std::set<std::string> races_;  // that the unchanged program has
};

}  // namespace streamcheck

#pragma once

// Runs the user's program under a plan, and collects what the library noted.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/system.h"
#include "protocol/plan.h"

namespace streamcheck {

struct Run {
  std::optional<int> status{};           // nothing if it hung
  Ns whole = 0;                          // from its start to its exit
  Int processes = 0;                     // that issued work
  Tally tally{};                         // of all of them together
  std::vector<std::uint64_t> entries{};  // sorted
  std::string output{};                  // its digest
  std::string last_line{};

  // "exited with 1".
  std::string ending() const;
  std::optional<Ns> between_marks() const {
    const auto [from, until] = tally.marks;
    return from > 0 && until > from ? std::optional(until - from) : std::nullopt;
  }
};

enum class Recorder : std::uint8_t { kOff, kOn, kWithData };

class Runner {
 public:
  // A limit of 0 is none.
  Runner(std::vector<std::string> command, Ns limit);
  void set_limit(Ns limit) { limit_ = limit; }

  // Throws if a run that ended by itself was to be recorded, and was not.
  Run run(Plan plan, Duty duty, Recorder recorder);
  // Of the last run that was recorded.
  std::filesystem::path trace() const { return folder_.path() / "trace.sqlite"; }

  // Gives the last run's output to a shell command. Its last line if it fails; else nothing.
  std::optional<std::string> rejection_by(const std::string& judge) const;

 private:
  std::filesystem::path output() const { return folder_.path() / "output"; }

  std::vector<std::string> command_;
  Ns limit_;
  TemporaryFolder folder_;
};

}  // namespace streamcheck

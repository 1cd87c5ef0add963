#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analyzer/analyze.h"
#include "analyzer/job/communication.h"
#include "analyzer/job/ending.h"
#include "analyzer/job/job.h"
#include "base/error.h"
#include "src/report/summary.h"
#include "src/terminal/log.h"

namespace streamcheck {

// What there is to say about a trace file. Of several, it is about the one with the slowest rank,
// with what the others add.
// The analysis refers to the trace, so a report is never moved.
struct Report : Analysis {
  std::string file{};
  Trace trace{};
  AnalysisRequest request{};

  std::vector<std::unique_ptr<const Model>> other_models{};  // of the trace's other ranks
  std::vector<std::string> files{};  // all that were read, as Rank::trace counts them
  Job job{};
  std::optional<Communication> communication{};  // with a diagnosis
  // Set if the file is a summary. There is then no model, and the trace has only sites.
  std::optional<Overview> overview{};
  Membership membership{};
  Ending ending{};
  bool serialized = false;  // in any of the files
  std::vector<std::string> warnings{};

  std::vector<const Model*> models() const {
    std::vector<const Model*> all{model.get()};
    for (const auto& other : other_models) all.push_back(other.get());
    return all;
  }
  bool is_joined() const { return communication && communication->joined; }

  // How many instances of its range, or marked steps, the run has.
  Int marked_steps() const {
    const Loop* loop = diagnosis ? diagnosis->loops.main_loop() : nullptr;
    if (window.folded && loop != nullptr) return loop->count_in_run();
    return scaled(std::ssize(window.marks.lengths), share(window.whole_length(), window.length()));
  }

  // The main loop, where so much of the window is outside its steady steps that a timeline should
  // show those.
  const Loop* steady_focus() const {
    const Loop* loop = diagnosis ? diagnosis->loop_of(diagnosis->scope) : nullptr;
    if (loop == nullptr || loop->warm_up == 0 || loop->mean_step() == 0) return nullptr;
    constexpr Ns kNoticeable = 4;  // a quarter
    return (window.whole_length() - loop->mean_in_run() * loop->count_in_run()) * kNoticeable >
                   window.whole_length()
               ? loop
               : nullptr;
  }
};

// No trace has finished GPU work. That of a hung program can still say where it hung.
class NothingToReport : public Error {
 public:
  NothingToReport(const Error& why, Ending ending, Membership membership)
      : Error(why), ending_(std::move(ending)), membership_(std::move(membership)) {}
  const Ending& ending() const { return ending_; }
  const Membership& membership() const { return membership_; }

 private:
  Ending ending_;
  Membership membership_;
};

// Analyzes the files side by side, and shows its progress on a terminal. Of several, one that
// cannot be read is named in a warning and left out.
enum class Summaries : std::uint8_t { kRefused, kAccepted };
std::unique_ptr<Report> make_report(const std::vector<std::filesystem::path>& files,
                                    const AnalysisRequest& request,
                                    Summaries summaries = Summaries::kRefused);

// One trace by itself, before it is joined with others. Null if it has nothing to analyze.
std::unique_ptr<Report> digest_trace(const std::filesystem::path& file,
                                     const AnalysisRequest& request, Progress& progress,
                                     Digest& digest);

// The files one at a time, for a command that needs the model of each. What is left out is added to
// `warnings`. Returns the first error that left out a file with unknown contents, and throws if
// there was no report at all.
std::optional<Error> for_each_report(const std::vector<std::filesystem::path>& files,
                                     const AnalysisRequest& request,
                                     std::vector<std::string>& warnings,
                                     const std::function<void(std::unique_ptr<Report>)>& visit);

}  // namespace streamcheck

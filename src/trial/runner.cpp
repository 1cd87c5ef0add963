#include "src/trial/runner.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <fstream>

#include "protocol/control.h"
#include "protocol/output_name.h"
#include "src/launch/installation.h"
#include "src/launch/process.h"
#include "src/launch/recording.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

// Every run must read the same. Opened by this name, a file is read from its beginning.
std::string repeatable_input() {
  std::error_code closed;
  return fs::is_regular_file("/dev/stdin", closed) ? "/dev/stdin" : "/dev/null";
}

void add_tally(const fs::path& file, Run& run) {
  std::ifstream in(file, std::ios::binary);
  Tally tally;
  if (!in.read(reinterpret_cast<char*>(&tally), sizeof tally) || tally.issues == 0) return;
  ++run.processes;
  for (const auto what :
       {&Tally::issues, &Tally::changed_calls, &Tally::early_uses, &Tally::unwatched})
    run.tally.*what += tally.*what;
  run.tally.marks = tally.marks;
  const std::size_t before = run.entries.size();
  const Int kept = std::clamp<Int>(tally.entries, 0, Tally::kMostEntries);
  run.entries.resize(before + kept);
  in.read(reinterpret_cast<char*>(run.entries.data() + before), kept * Int{sizeof(std::uint64_t)});
}

}  // namespace

std::string Run::ending() const {
  if (!status) return "hung, and was ended";
  return WIFSIGNALED(*status) ? fmt::format("was ended by signal {}", WTERMSIG(*status))
                              : fmt::format("exited with {}", WEXITSTATUS(*status));
}

Runner::Runner(std::vector<std::string> command, Ns limit)
    : command_(std::move(command)),
      limit_(limit),
      folder_(fs::absolute(fs::temp_directory_path()) / "streamcheck") {}

Run Runner::run(Plan plan, Duty duty, Recorder recorder) {
  const Supervisor supervisor;
  const TemporaryFolder tallies(folder_.path() / "tallies");
  plan.folder = tallies.path();
  plan.duty = duty;
  auto variables = plan_variables(plan);
  std::optional<Recording> recording;
  if (recorder != Recorder::kOff) {
    recording.emplace(escape_output_pattern(trace().string()), /*force=*/true);
    variables.merge(recording_variables(recording->part_pattern()));
  }
  if (recorder == Recorder::kWithData) variables[kDataVariable] = "1";

  const Ns start = steady_clock();
  Run run{.status = supervisor.run_unattended(command_, variables,
                                              {repeatable_input(), output(), limit_})};
  run.whole = steady_clock() - start;
  run.output = digest_of(output());
  run.last_line = last_line_of(output());
  for (const fs::directory_entry& entry : fs::directory_iterator(tallies.path()))
    add_tally(entry.path(), run);
  std::ranges::sort(run.entries);
  if (!recording) return run;
  const Recorded recorded = recording->gather();
  if (!recorded.started && run.status && !WIFSIGNALED(*run.status) && plan.rules.empty())
    throw Error(why_nothing_was_recorded(recorded).what(),
                run.last_line.empty() ? "" : "its last line was: " + run.last_line);
  if (!recorded.started) fs::remove(trace());
  return run;
}

std::optional<std::string> Runner::rejection_by(const std::string& judge) const {
  const fs::path said = folder_.path() / "verdict";
  const std::optional<int> status =
      Supervisor().run_unattended({"sh", "-c", judge}, {}, {output(), said, limit_});
  if (status == 0) return std::nullopt;
  const std::string last = last_line_of(said);
  return Run{.status = status}.ending() + (last.empty() ? "" : ": " + last);
}

}  // namespace streamcheck

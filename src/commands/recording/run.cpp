#include <fmt/format.h>
#include <unistd.h>

#include "base/system.h"
#include "protocol/control.h"
#include "src/commands/commands.h"
#include "src/launch/installation.h"
#include "src/launch/process.h"
#include "src/launch/recording.h"
#include "src/terminal/log.h"

namespace streamcheck {
namespace {

std::map<std::string, std::string> window_variables(const RunOptions& options) {
  if (options.capture_range == "nvtx" && options.nvtx_capture.empty())
    throw Error("--capture-range nvtx needs the range's name", "add --nvtx-capture NAME");
  if (options.capture_range != "nvtx" && !options.nvtx_capture.empty())
    throw Error("--nvtx-capture needs --capture-range nvtx");
  // All are set, so that none is inherited from the shell.
  return {
      {kNotBeforeVariable, std::to_string(options.delay > 0 ? wall_clock() + options.delay : 0)},
      {kDurationVariable, std::to_string(options.duration)},
      {kCaptureRangeVariable, options.capture_range == "none" ? "" : options.capture_range},
      {kNvtxCaptureVariable, options.nvtx_capture},
      {kMaxSizeVariable, std::to_string(options.max_size)}};
}

std::map<std::string, std::string> detail_variables(const RunOptions& options) {
  std::map<std::string, std::string> variables;
  if (options.data) variables.emplace(kDataVariable, "1");
  if (!options.graphs.empty()) variables.emplace(kGraphsVariable, options.graphs);
  return variables;
}

// The program takes our place, so that its process id is the one that the shell knows.
[[noreturn]] void become_armed(const RunOptions& options) {
  auto variables = armed_variables();
  variables.merge(detail_variables(options));
  log_info(fmt::format("armed; to record it: streamcheck attach {} --duration 10s", getpid()));
  throw CannotExecute(options.command.front(), replace_process(options.command, variables));
}

// Returns the program's wait status.
int record(const RunOptions& options) {
  auto variables = window_variables(options);
  variables.merge(detail_variables(options));
  const Supervisor supervisor;
  Recording recording(options.output, options.force);
  variables.merge(recording_variables(recording.part_pattern()));
  const int status = supervisor.run(options.command, variables);
  // The program has run, so from here on its status stands, whatever goes wrong with ours.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    summarize(recording.gather(), recording.output());
  } catch (const Error& error) {
    log_error(error.what(), error.hint());
  } catch (const std::filesystem::filesystem_error& error) {
    log_error(error.what());
  }
  return status;
}

}  // namespace

int run_command(const RunOptions& options) {
  if (options.command.empty())
    throw Error("run needs a command", "for example: streamcheck run ./myapp");
  try {
    if (options.armed) become_armed(options);
    return end_like(record(options));
  } catch (const CannotExecute& error) {
    log_error(error.what(), error.hint());
    return error.exit_status();
  }
}

}  // namespace streamcheck

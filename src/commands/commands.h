#pragma once

// Each command returns the exit status, or throws an Error.

#include <optional>
#include <string>
#include <vector>

#include "analyzer/window.h"
#include "trace/output_name.h"

namespace streamcheck {

inline constexpr int kCheckFailed = 1;
inline constexpr int kBadUsageOrInput = 2;

struct RunOptions {
  std::vector<std::string> command{};
  std::string output{kDefaultOutputPattern};
  bool force = false;
  bool armed = false;
  // 0 stands for none.
  Ns delay = 0;
  Ns duration = 0;
  Int max_size = 0;
  std::string capture_range = "none";
  std::string nvtx_capture{};
};
int run_command(const RunOptions& options);

struct AttachOptions {
  int pid = 0;
  Ns duration = 10 * kSecond;
  std::string output{kDefaultOutputPattern};
  bool force = false;
};
int attach_command(const AttachOptions& options);

struct EnvOptions {
  std::string use = "shell";
  std::string output{};
  bool armed = false;
};
int env_command(const EnvOptions& options);

struct TryOptions {
  std::vector<std::string> command{};
  int runs = 5;
  WindowRequest window{};
};
int try_command(const TryOptions& options);

struct ReportOptions {
  std::vector<std::string> traces{};
  bool why_serialized = false;
  bool all = false;
  bool exact = false;
  std::string format = "text";
  std::string output{};
  WindowRequest window{};
};
int report_command(const ReportOptions& options);

// An empty name lists them all.
int explain_command(const std::string& cause);

int demo_command();

int doctor_command();

}  // namespace streamcheck

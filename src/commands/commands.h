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
};
int run_command(const RunOptions& options);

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

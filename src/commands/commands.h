#pragma once

// Each command returns the exit status, or throws an Error.

#include <optional>
#include <string>
#include <vector>

#include "analyzer/window/window.h"
#include "protocol/output_name.h"
#include "src/check/check.h"
#include "src/trial/trial.h"

namespace streamcheck {

inline constexpr int kCheckFailed = 1;
inline constexpr int kBadUsageOrInput = 2;

struct RunOptions {
  std::vector<std::string> command{};
  std::string output{kDefaultOutputPattern};
  bool force = false;
  bool armed = false;
  bool data = false;
  std::string graphs{};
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
  bool armed_only = false;
};
int attach_command(const AttachOptions& options);

struct EnvOptions {
  std::string use = "shell";
  std::string output{};
  bool armed = false;
};
int env_command(const EnvOptions& options);

struct TryOptions : TrialRequest {
  std::string format = "text";
  std::string save{};
};
int try_command(const TryOptions& options);

struct ApplyOptions {
  std::vector<std::string> command{};  // the file of fixes comes first
};
int apply_command(const ApplyOptions& options);

// What the commands that read traces share.
struct ReadOptions {
  std::vector<std::string> traces{};
  WindowRequest window{};
};

struct ReportOptions : ReadOptions {
  bool why_serialized = false;
  bool all = false;
  bool exact = false;
  std::string format = "text";
  std::string output{};
};
int report_command(const ReportOptions& options);

struct SummarizeOptions : ReadOptions {
  std::string output{};
};
int summarize_command(const SummarizeOptions& options);

struct WhyOptions : ReadOptions {
  std::string op{};
  std::string kernel{};
  std::string with{};
};
int why_command(const WhyOptions& options);

struct ExportOptions : ReadOptions {
  std::string format = "perfetto";
  std::string output{};
};
int export_command(const ExportOptions& options);

struct DiffOptions : ReadOptions {
  bool exact = false;
  std::string format = "text";
};
int diff_command(const DiffOptions& options);

struct CheckOptions : ReadOptions {
  bool exact = false;
  Criteria criteria{};
  std::string ignore{};
  std::string format = "text";
  std::string output{};
};
int check_command(const CheckOptions& options);

// An empty name lists them all.
int explain_command(const std::string& cause);

int demo_command();

int doctor_command();

}  // namespace streamcheck

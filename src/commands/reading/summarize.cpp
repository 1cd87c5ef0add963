#include <unistd.h>

#include <set>

#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/report/json/json.h"
#include "src/report/text/text.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

Summary summarize(const fs::path& trace, const WindowRequest& window) {
  Progress progress;
  Summary summary;
  const auto report =
      digest_trace(trace, {.window = window, .in_job = true}, progress, summary.digest);
  if (!report) {
    // A rank that hung before any work ended still has its part in the story.
    if (summary.digest.ending.empty() && summary.digest.ending.progress.empty())
      throw Error(*summary.digest.unusable);
    return summary;
  }
  summary.digest.footprint.drop_work();
  summary.overview = {title_text(*report), overlap_lines(*report),
                      json_text(overlap_json(*report), -1)};
  summary.window = report->window;
  summary.between_calls = report->trace.evidence.between_calls;
  summary.diagnosis = std::move(*report->diagnosis);
  return summary;
}

}  // namespace

int summarize_command(const SummarizeOptions& options) {
  std::vector<std::string> names;
  for (const std::string& name : options.traces) names.push_back(expand_output_pattern(name));
  const fs::path output = expand_output_pattern(options.output);
  const bool is_file = output.extension() == kSummaryExtension;
  const std::vector<fs::path> traces = choose_traces(names);
  const auto target_of = [&](const fs::path& trace) {
    return is_file ? output : summary_name(output.empty() ? trace : output / trace.filename());
  };
  std::set<fs::path> targets;
  for (const fs::path& trace : traces) {
    if (!targets.insert(target_of(trace)).second)
      throw Error("several traces would be summarized in " + target_of(trace).string(),
                  "give them different names or folders");
  }
  std::optional<Error> failure;
  for (const fs::path& trace : traces) {
    const fs::path target = target_of(trace);
    std::error_code error;
    if (target.has_parent_path()) fs::create_directories(target.parent_path(), error);
    try {
      // `report` must never find half of one.
      const std::string unfinished = target.string() + "." + std::to_string(getpid());
      write_result(summary_bytes(summarize(trace, options.window)), unfinished);
      fs::rename(unfinished, target, error);
      if (error) {
        unlink(unfinished.c_str());
        throw Error("cannot write " + target.string() + ": " + error.message());
      }
      log_info("wrote " + target.string());
    } catch (const Error& why) {
      if (failure) log_info(std::string("warning: ") + failure->what());
      failure = why;
    }
  }
  if (failure) throw Error(*failure);
  return 0;
}

}  // namespace streamcheck

#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/report/json.h"
#include "src/report/text.h"
#include "src/symbols/symbolize.h"
#include "trace/error.h"
#include "trace/load.h"

namespace streamcheck {
namespace {

Report make_report(const std::filesystem::path& path, const ReportOptions& options) {
  Report report{
      .file = path,
      .trace = load_trace(path, options.why_serialized ? name_addresses : NameAddresses()),
      .request = options.window};
  try {
    report.window = choose_window(report.trace, options.window);
    report.overlap = measure_overlap(report.trace, report.window);
    if (options.why_serialized) report.diagnosis = diagnose(report.trace, report.window);
  } catch (const Error& error) {
    throw Error(path.string() + ": " + error.what(), error.hint());
  }
  return report;
}

}  // namespace

int report_command(const ReportOptions& options) {
  const std::vector<std::filesystem::path> traces = choose_traces(options.traces);
  for (const std::filesystem::path& trace : traces) {
    std::error_code ignored;
    if (equivalent(trace, options.output, ignored))
      throw Error("-o names the trace itself, which would overwrite it");
  }
  const Report report = make_report(traces.front(), options);
  const Terminal terminal = Terminal::detect(options.output.empty());
  write_result(
      options.format == "json" ? json_report(report) : text_report(report, terminal, options.all),
      options.output);
  return 0;
}

}  // namespace streamcheck

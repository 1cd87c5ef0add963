#include "src/report/report.h"
#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/report/html/html.h"
#include "src/report/json/json.h"
#include "src/report/text/text.h"

namespace streamcheck {

int report_command(const ReportOptions& options) {
  const Terminal terminal = Terminal::detect(options.output.empty());
  const bool html = options.format == "html";
  const bool json = options.format == "json";
  // A summary has the window and the prices that it was made with, and no operations to draw.
  const WindowRequest& window = options.window;
  const Summaries summaries = html || options.exact || window.range || window.from || window.to
                                  ? Summaries::kRefused
                                  : Summaries::kAccepted;
  const std::vector<std::filesystem::path> traces =
      choose_traces(options.traces, options.output, summaries);
  try {
    const auto report =
        make_report(traces,
                    {.window = options.window,
                     .depth = options.why_serialized || html ? Depth::kDiagnosis : Depth::kOverlap,
                     .exact = options.exact,
                     .may_fold = true},
                    summaries);
    if (html) write_result(html_report(*report), options.output);
    if (json) write_result(json_report(*report), options.output);
    if (!html && !json) write_result(text_report(*report, terminal, options.all), options.output);
  } catch (const NothingToReport& nothing) {
    if (const Ending& ending = nothing.ending(); !ending.empty() && !html) {
      write_result(json ? json_report(ending) : ending_text(ending, terminal, options.all),
                   options.output);
    }
    throw;
  }
  return 0;
}

}  // namespace streamcheck

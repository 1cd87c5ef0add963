#include "src/report/export/export.h"

#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>

#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/report/report.h"
#include "src/terminal/log.h"

namespace streamcheck {

int export_command(const ExportOptions& options) {
  const bool csv = options.format == "csv";
  std::vector<std::unique_ptr<Report>> reports;
  std::vector<std::string> warnings;
  for_each_report(choose_traces(options.traces, options.output),
                  {.window = options.window, .depth = csv ? Depth::kOverlap : Depth::kModel},
                  warnings, [&](std::unique_ptr<Report> report) {
                    std::ranges::copy(report->warnings, std::back_inserter(warnings));
                    reports.push_back(std::move(report));
                  });
  for (const std::string& warning : warnings) log_info("warning: " + warning);
  std::ofstream file;
  if (options.output != "-") file.open(options.output);
  std::ostream& out = options.output == "-" ? std::cout : file;
  if (out) (csv ? write_overlap_csv : write_perfetto)(reports, out);
  if (!out.flush())
    throw Error("cannot write " + options.output + ": " + std::generic_category().message(errno));
  return 0;
}

}  // namespace streamcheck

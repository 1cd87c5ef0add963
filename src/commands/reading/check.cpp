#include <fmt/format.h>

#include <fstream>

#include <sstream>

#include "base/text.h"
#include "src/check/check.h"
#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/report/json/json.h"
#include "src/report/report.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

IgnoreFile read_ignore_file(const std::string& path) {
  if (path.empty()) return {};
  std::ifstream in(path);
  if (!in || std::filesystem::is_directory(path))
    throw Error("cannot read the ignore file " + path);
  std::ostringstream text;
  text << in.rdbuf();
  return {text.str(), rule_names()};
}

std::string as_text(const std::vector<Violation>& violations,
                    const std::vector<std::string>& warnings, const Terminal& terminal) {
  std::string text;
  for (const Violation& violation : violations) {
    text += terminal.wrap("", violation.rule + ": " + violation.message);
    if (violation.site) text += site_lines(*violation.site, "", terminal);
  }
  for (const std::string& warning : warnings) text += terminal.wrap("warning: ", warning);
  return text +
         terminal.bold(violations.empty()
                           ? "Passed.\n"
                           : "Failed: " + count_text(std::ssize(violations), "violation") + ".\n");
}

}  // namespace

int check_command(const CheckOptions& options) {
  const std::vector<std::string_view> known = rule_names();
  for (const std::string& name : options.criteria.fail_on) {
    if (std::ranges::find(known, name) == known.end())
      throw Error("there is no cause or rule '" + name + "'", suggest(name, known));
  }
  IgnoreFile ignored = read_ignore_file(options.ignore);
  const auto report =
      make_report(choose_traces(options.traces, options.output), {.window = options.window});
  std::vector<std::string> warnings = report->warnings;
  const std::vector<Violation> violations =
      find_violations(*report, options.criteria, ignored, warnings);
  for (const Doubt& doubt : report->diagnosis->doubts) warnings.push_back(doubt.text);
  for (const NotChecked& skipped : report->diagnosis->not_checked)
    warnings.push_back(fmt::format("not checked: {}: {}", skipped.cause, skipped.reason));
  for (const IgnoreFile::Entry& entry : ignored.unused())
    warnings.push_back(
        fmt::format("{}:{}: '{}' matches nothing", options.ignore, entry.line, entry.text));

  if (options.format == "text") {
    write_result(as_text(violations, warnings, Terminal::detect(options.output.empty())),
                 options.output);
  } else if (options.format == "sarif") {
    write_result(sarif_text(violations, warnings, report->file), options.output);
  } else {
    const Json listed = array_of(violations, [](const Violation& violation) {
      return Json{{"rule", violation.rule},
                  {"message", violation.message},
                  {"site", violation.site ? site_json(*violation.site) : Json()},
                  {"conflict", violation.race ? conflict_json(*violation.race) : Json()}};
    });
    write_result(json_text({{"schema_version", kSchemaVersion},
                            {"passed", violations.empty()},
                            {"violations", listed},
                            {"warnings", warnings}}),
                 options.output);
  }
  return violations.empty() ? 0 : kCheckFailed;
}

}  // namespace streamcheck

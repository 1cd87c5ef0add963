#include <fmt/format.h>

#include <fstream>
#include <set>
#include <sstream>

#include "analyzer/wording.h"
#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/report/json_values.h"
#include "src/report/make_report.h"
#include "src/report/site_text.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

IgnoreFile read_ignore_file(const std::string& path) {
  if (path.empty()) return {};
  std::ifstream in(path);
  if (!in || fs::is_directory(path)) throw Error("cannot read the ignore file " + path);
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

// Relative where it lies in the current folder, which is how code hosts find a file.
std::string uri_of(const fs::path& file) {
  const fs::path relative = file.lexically_relative(fs::current_path());
  const fs::path path = relative.empty() || *relative.begin() == ".." ? file : relative;
  std::string uri = path.is_absolute() ? "file://" : "";
  for (const unsigned char letter : path.string()) {
    const bool plain =
        std::isalnum(letter) != 0 ||
        std::string_view("/._-").find(static_cast<char>(letter)) != std::string_view::npos;
    uri += plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return uri;
}

Json as_sarif(const std::vector<Violation>& violations, const std::vector<std::string>& warnings) {
  std::set<std::string> rules;
  const auto message = [](const std::string& text) { return Json{{"text", text}}; };
  Json run{{"results", array_of(violations, [&](const Violation& violation) {
              Json result{{"ruleId", *rules.insert(violation.rule).first},
                          {"level", "error"},
                          {"message", message(violation.message)}};
              if (violation.site && !violation.site->file.empty()) {
                Json& place = result["locations"][0]["physicalLocation"];
                place["artifactLocation"]["uri"] = uri_of(violation.site->file);
                place["region"]["startLine"] = std::max<Int>(1, violation.site->line);
              }
              return result;
            })}};
  run["tool"]["driver"] = {
      {"name", "streamcheck"},
      {"rules", array_of(rules, [](const std::string& rule) { return Json{{"id", rule}}; })}};
  run["invocations"][0] = {
      {"executionSuccessful", true},
      {"toolExecutionNotifications", array_of(warnings, [&](const std::string& warning) {
         return Json{{"level", "warning"}, {"message", message(warning)}};
       })}};
  return {{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
          {"version", "2.1.0"},
          {"runs", Json::array({run})}};
}

}  // namespace

int check_command(const CheckOptions& options) {
  const std::vector<std::string_view> known = rule_names();
  for (const std::string& name : options.criteria.fail_on) {
    if (std::ranges::find(known, name) == known.end())
      throw Error("there is no cause or rule '" + name + "'", suggest(name, known));
  }
  IgnoreFile ignored = read_ignore_file(options.ignore);
  const auto report = make_report(choose_traces(options.traces, options.output),
                                  {.window = options.window, .with_diagnosis = true});
  const std::vector<Violation> violations = find_violations(*report, options.criteria, ignored);
  std::vector<std::string> warnings = report->warnings;
  for (const NotChecked& skipped : report->diagnosis->not_checked)
    warnings.push_back(fmt::format("not checked: {}: {}", skipped.cause, skipped.reason));
  for (const IgnoreFile::Entry& entry : ignored.unused())
    warnings.push_back(
        fmt::format("{}:{}: '{}' matches nothing", options.ignore, entry.line, entry.text));

  if (options.format == "text") {
    write_result(as_text(violations, warnings, Terminal::detect(options.output.empty())),
                 options.output);
  } else if (options.format == "sarif") {
    write_result(json_text(as_sarif(violations, warnings)), options.output);
  } else {
    const Json listed = array_of(violations, [](const Violation& violation) {
      return Json{{"rule", violation.rule},
                  {"message", violation.message},
                  {"site", violation.site ? site_json(*violation.site) : Json()}};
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

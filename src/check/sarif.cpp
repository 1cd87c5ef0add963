#include "src/check/check.h"

#include <fmt/format.h>

#include <cctype>
#include <set>

#include "src/report/json/json_values.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

std::string sarif_text(const std::vector<Violation>& violations,
                       const std::vector<std::string>& warnings) {
  std::set<std::string> rules;
  const auto message = [](const std::string& text) { return Json{{"text", text}}; };
  Json run{{"results", array_of(violations, [&](const Violation& violation) {
              Json result{{"ruleId", *rules.insert(violation.rule).first},
                          {"level", "error"},
                          {"message", message(violation.message)}};
              // Code hosts reject a result that has no file.
              const bool has_line = violation.site && !violation.site->file.empty();
              Json& place = result["locations"][0]["physicalLocation"];
              place["artifactLocation"]["uri"] =
                  uri_of(has_line ? fs::path(violation.site->file)
                                  : fs::absolute(violation.traces.front()));
              place["region"]["startLine"] = has_line ? std::max<Int>(1, violation.site->line) : 1;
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
  return json_text({{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                    {"version", "2.1.0"},
                    {"runs", Json::array({run})}});
}

}  // namespace streamcheck

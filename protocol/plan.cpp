#include "protocol/plan.h"

#include <fmt/format.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace streamcheck {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kVersionKey = "streamcheck_fixes";
constexpr int kVersion = 1;

Json rule_json(const Rule& rule) {
  const Anchor& anchor = rule.anchor;
  Json json{{"do", spelling(rule.action)},
            {"to", spelling(rule.call)},
            {"at", rule.place},
            {"file", anchor.file}};
  json.update(anchor.is_python() ? Json{{"line", anchor.line}, {"depth", anchor.depth}}
                                 : Json{{"address", anchor.address}, {"caller", anchor.caller}});
  return json;
}

template <class Enum>
Enum word_of(const Json& json, const char* key) {
  const auto word = json.at(key).get<std::string>();
  const auto value = from_spelling<Enum>(word);
  if (value == Enum{}) throw Error(fmt::format("\"{}\" cannot be \"{}\"", key, word));
  return value;
}

Rule rule_of(const Json& json) {
  const bool python = json.contains("line");
  return {.action = word_of<Action>(json, "do"),
          .call = word_of<CallKind>(json, "to"),
          .anchor = {.file = json.at("file").get<std::string>(),
                     .address = python ? 0 : json.at("address").get<Int>(),
                     .caller = json.value("caller", Int{0}),
                     .line = json.value("line", Int{0}),
                     .depth = json.value("depth", Int{0})},
          .place = json.value("at", "")};
}

}  // namespace

std::string plan_text(const Plan& plan) {
  Json json{{kVersionKey, kVersion}, {"program", plan.program},   {"command", plan.command},
            {"files", plan.files},   {"settings", plan.settings}, {"changes", Json::array()}};
  for (const Rule& rule : plan.rules) json["changes"].push_back(rule_json(rule));
  if (!plan.folder.empty())
    json.update({{"folder", plan.folder}, {"duty", spelling(plan.duty)}, {"marks", plan.marks}});
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

Plan parse_plan(std::string_view text) try {
  const Json json = Json::parse(text);
  if (!json.contains(kVersionKey)) throw Error("it is not a file of fixes that `try` wrote");
  if (json.at(kVersionKey).get<Int>() != kVersion) throw Error("it is from a newer streamcheck");
  Plan plan;
  json.at("program").get_to(plan.program);
  plan.command = json.value("command", std::vector<std::string>());
  json.at("files").get_to(plan.files);
  json.at("settings").get_to(plan.settings);
  for (const Json& rule : json.at("changes")) {
    const std::string& file = plan.rules.emplace_back(rule_of(rule)).anchor.file;
    if (!plan.files.contains(file)) throw Error("\"files\" lacks " + file);
  }
  if (!plan.program.empty() && !plan.files.contains(plan.program))
    throw Error("\"files\" lacks " + plan.program);
  plan.folder = json.value("folder", "");
  plan.duty = from_spelling<Duty>(json.value("duty", ""));
  plan.marks = json.value("marks", std::vector<Int>());
  return plan;
} catch (const Json::exception& error) {
  // Its text begins with the exception's own name, in brackets.
  const std::string what = error.what();
  throw Error(what.substr(what.find(' ') + 1));
}

std::string digest_of(const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in) return {};
  std::vector<char> piece(std::size_t{1} << 16);
  Int size = 0;
  XXH64_hash_t hash = 0;
  while (in.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    hash = XXH3_64bits_withSeed(piece.data(), in.gcount(), hash);
    size += in.gcount();
  }
  return fmt::format("{}:{:016x}", size, hash);
}

bool has_digest(const std::filesystem::path& file, const std::string& digest) {
  // The size spares reading each of a framework's libraries.
  std::error_code unreadable;
  const auto size = std::filesystem::file_size(file, unreadable);
  return !unreadable && digest.starts_with(fmt::format("{}:", size)) && digest_of(file) == digest;
}

}  // namespace streamcheck

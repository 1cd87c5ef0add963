#pragma once

// What all JSON output shares.

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "trace/sites/call_site.h"

namespace streamcheck {

using Json = nlohmann::ordered_json;

inline constexpr int kSchemaVersion = 1;

template <class Items, class Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
inline Json or_null(MaybeInt number) { return number ? Json(*number) : Json(); }

inline Json line_json(const SourceLine& code) {
  return {{"file", or_null(std::filesystem::path(code.file).filename())},
          {"line", code.file.empty() ? Json() : Json(code.line)},
          {"function", or_null(code.function)},
          {"path", or_null(code.file)}};
}

inline Json site_json(const Site& site) {
  const auto if_any = [](const SourceLine& code) {
    return code.file.empty() ? Json() : line_json(code);
  };
  Json json = line_json({site.function, site.file, site.line});
  json.update({{"source", or_null(site.source)},
               {"module", or_null(site.module)},
               {"offset", site.file.empty() && !site.module.empty() ? Json(site.offset) : Json()},
               {"library", or_null(site.library)},
               {"backward", site.backward},
               {"caller", if_any(site.caller)},
               {"forward", if_any(site.forward)}});
  return json;
}

// All ASCII, with U+FFFD for bytes that are not UTF-8. An indent of -1 gives one line.
inline std::string json_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace streamcheck

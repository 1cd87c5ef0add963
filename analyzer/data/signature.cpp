#include "analyzer/data/signature.h"

#include <algorithm>
#include <regex>

namespace streamcheck {
namespace {

int nesting(char letter) {
  if (std::string_view("(<[{").find(letter) != std::string_view::npos) return 1;
  return std::string_view(")>]}").find(letter) != std::string_view::npos ? -1 : 0;
}

// Up to the first comma or closing bracket that is not nested in it.
std::string_view first_type(std::string_view list) {
  int depth = 0;
  const auto* const end = std::ranges::find_if(list, [&](char letter) {
    depth += nesting(letter);
    return depth < 0 || (depth == 0 && letter == ',');
  });
  return {list.begin(), end};
}

std::string_view without_qualifiers(std::string_view type) {
  for (const std::string_view word : {" ", " restrict", " volatile", " const"}) {
    if (type.ends_with(word)) type.remove_suffix(word.size());
  }
  return type;
}

bool is_const(std::string_view type) {
  return type.substr(without_qualifiers(type).size()).starts_with(" const");
}

bool is_number(std::string_view type) {
  static const std::regex kNumber(
      R"((un)?signed .*|long .*|u?(char|short|int|long|longlong|float|double)[1-4]?|bool|void|)"
      R"(__half2?|__nv_\w+|c10::(Half|BFloat16|Float8\w+)|cutlass::\w+_t|[\w:]*complex<\w+>)");
  constexpr std::size_t kLongest = 64;  // matching is recursive
  return type.size() <= kLongest && std::regex_match(type.begin(), type.end(), kNumber);
}

Parameter parameter_of(std::string_view written) {
  std::string_view type = without_qualifiers(written);
  if (type.ends_with('*')) {
    type.remove_suffix(1);
    return {true, is_const(type),
            type.find('*') != std::string_view::npos || !is_number(without_qualifiers(type))};
  }
  // Only a template of one type says that of all its pointers.
  const std::size_t open = type.find('<');
  if (open == std::string_view::npos || !type.ends_with('>')) return {};
  const std::string_view first = first_type(type.substr(open + 1));
  return {.is_const = is_const(first) && is_number(without_qualifiers(first)) &&
                      type.find(" const", open + first.size() + 1) == std::string_view::npos &&
                      type.find('<', open + 1) == std::string_view::npos &&
                      type.find('*') == std::string_view::npos};
}

}  // namespace

std::vector<Parameter> parameters_of(std::string_view signature) {
  if (!signature.ends_with(')')) return {};
  std::size_t open = signature.size();
  for (int depth = 0; open > 0;) {
    depth += nesting(signature[--open]);
    if (depth == 0) break;
  }
  if (signature[open] != '(') return {};
  std::vector<Parameter> parameters;
  for (std::string_view rest = signature.substr(open + 1); rest.size() > 1;) {
    const std::string_view type = first_type(rest);
    parameters.push_back(parameter_of(type));
    rest.remove_prefix(std::min(rest.size(), type.size() + std::string_view(", ").size()));
  }
  return parameters;
}

}  // namespace streamcheck

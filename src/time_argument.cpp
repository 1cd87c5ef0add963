#include "src/time_argument.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <utility>

#include "trace/error.h"

namespace streamcheck {

Ns parse_time(std::string_view text) {
  constexpr double kLongest = 1e17;  // three years: far from overflow, whatever it is added to
  double number = -1;
  std::string_view unit(std::from_chars(text.begin(), text.end(), number).ptr, text.end());
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  if (number == 0 && unit.empty()) return 0;
  for (const auto& [name, size] :
       {std::pair{"ns", Ns{1}}, {"us", kMicrosecond}, {"ms", kMillisecond}, {"s", kSecond}}) {
    const double time = number * static_cast<double>(size);
    if (unit == name && time >= 0 && time < kLongest) return std::llround(time);
  }
  throw Error(fmt::format("'{}' is not a time", text),
              "give a number and a unit, such as 1.5s, 200ms, 40us or 900ns");
}

}  // namespace streamcheck

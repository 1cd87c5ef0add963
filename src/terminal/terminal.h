#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace streamcheck {

struct Terminal {
  std::size_t width = 80;
  bool color = false;
  bool unicode = false;

  // What stdout is. Anything but a terminal gets 80 plain columns.
  static Terminal detect(bool to_stdout);

  std::string bold(std::string_view text) const;
  // Breaks text only at spaces, so that a long path can be copied. The first line begins with
  // `lead`, and the others are indented as far.
  std::string wrap(std::string_view lead, std::string_view text) const;
};

// Replaces what a terminal would act on, or what is not UTF-8, with an escape such as \x1b.
std::string printable(std::string_view text);

// The line that ends a list which was cut short; empty if it was not.
std::string left_out(std::size_t total, std::size_t shown);

// How many columns printable text takes, at one for each character.
std::size_t columns(std::string_view text);
// Printable text of exactly this many columns: cut with "...", or padded.
std::string fit(std::string_view text, std::size_t width);

}  // namespace streamcheck

#include "src/terminal/terminal.h"
#include "base/system.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

namespace streamcheck {
namespace {

constexpr std::size_t kNarrowest = 60;
constexpr std::size_t kWidest = 140;  // prose is hard to read beyond this

bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string_view locale = environment_variable(name);
    if (!locale.empty())
      return locale.find("UTF-8") != std::string_view::npos ||
             locale.find("utf8") != std::string_view::npos;
  }
  return false;
}

bool continues(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// The length of the harmless character that the text starts with, or 0.
std::size_t harmless_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text.front());
  if (first < 0x80) return first >= ' ' && first != 0x7f ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  if (length < 2 || length > 4 || text.size() < length) return 0;
  char32_t point = first & (0xff >> (length + 1));
  for (const char byte : text.substr(1, length - 1)) {
    if (!continues(byte)) return 0;
    point = (point << 6) | (byte & 0x3f);
  }
  // Below these, it is an overlong form or one of the C1 controls.
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  const bool reorders =
      (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return point >= kLeast[length] && point <= 0x10ffff && !surrogate && !reorders ? length : 0;
}

std::string_view first_columns(std::string_view text, std::size_t count) {
  std::size_t end = 0;
  while (end < text.size() && (continues(text[end]) || count-- > 0)) ++end;
  return text.substr(0, end);
}

}  // namespace

Terminal Terminal::detect(bool to_stdout) {
  Terminal terminal{.unicode = locale_is_utf8()};
  if (!to_stdout || isatty(STDOUT_FILENO) == 0) return terminal;
  terminal.color =
      environment_variable("NO_COLOR").empty() && environment_variable("TERM") != "dumb";
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    terminal.width = std::clamp<std::size_t>(size.ws_col, kNarrowest, kWidest);
  }
  return terminal;
}

std::string Terminal::bold(std::string_view text) const {
  return color ? fmt::format("\x1b[1m{}\x1b[0m", text) : std::string(text);
}

std::string Terminal::wrap(std::string_view lead, std::string_view text) const {
  const std::string safe = printable(text);
  const std::size_t room = width - std::min(columns(lead), width / 2);
  std::string lines(lead);
  for (std::string_view rest = safe;;) {
    std::string_view line = first_columns(rest, room);
    if (line.size() < rest.size()) {
      const std::size_t space = rest.rfind(' ', line.size());
      line = rest.substr(0, space != std::string_view::npos ? space : rest.find(' '));
    }
    lines += line;
    lines += '\n';
    rest.remove_prefix(std::min(rest.find_first_not_of(' ', line.size()), rest.size()));
    if (rest.empty()) return lines;
    lines.append(width - room, ' ');
  }
}

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::size_t length = harmless_length(text);
    safe += length > 0 ? std::string(text.substr(0, length))
                       : fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string left_out(std::size_t total, std::size_t shown) {
  return total > shown ? fmt::format("  and {} more (--all shows them)\n", total - shown) : "";
}

std::size_t columns(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues);
}

std::string fit(std::string_view text, std::size_t width) {
  constexpr std::string_view kCut = "...";
  const std::string safe = printable(text);
  if (columns(safe) <= width) return safe + std::string(width - columns(safe), ' ');
  return fmt::format("{}{}", first_columns(safe, width - std::min(width, kCut.size())), kCut);
}

}  // namespace streamcheck

#include "src/report/text/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostRows = 8;
constexpr std::size_t kLongestLabel = 28;

struct Glyphs {
  std::string_view kernel;
  std::string_view copy;
  std::string_view brief = "|";
};

std::string_view cell(const StreamUse& use, Ns from, Ns to, const Glyphs& glyphs) {
  const Ns busy = use.busy.within(from, to);
  if (busy == 0) return " ";
  if (2 * busy < to - from) return glyphs.brief;
  return 2 * use.copying.within(from, to) > busy ? glyphs.copy : glyphs.kernel;
}

}  // namespace

std::string draw_timeline(const Report& report, const Terminal& terminal) {
  const Loop* steady = report.steady_focus();
  std::vector<const StreamUse*> rows = report.overlap.all_streams();
  if (steady != nullptr)
    std::erase_if(rows, [&](const StreamUse* use) {
      return use->busy.within(steady->from, steady->until) == 0;
    });
  rows = busiest(report.trace, std::move(rows), kMostRows, /*default_first=*/true);

  std::size_t label_width = 0;
  for (const StreamUse* use : rows)
    label_width = std::max(label_width, stream_name(report.trace, use->stream).size());
  label_width = std::min(label_width, kLongestLabel);
  const auto cells = static_cast<Ns>(terminal.width - label_width - 4);
  const Glyphs glyphs = terminal.unicode ? Glyphs{"█", "▒"} : Glyphs{"#", "="};
  const Ns from = steady != nullptr ? steady->middle() : 0;
  const Ns length = steady != nullptr ? steady->few_steps() : report.window.length();
  const auto edge = [&](Ns index) {
    return from + length / cells * index + length % cells * index / cells;
  };

  std::string text;
  for (const StreamUse* use : rows) {
    text += fmt::format("  {}  ", fit(stream_name(report.trace, use->stream), label_width));
    for (Ns i = 0; i < cells; ++i) text += cell(*use, edge(i), edge(i + 1), glyphs);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  const std::string end = duration_text(length);
  const std::string start = steady != nullptr
                                ? count_text(length / steady->mean_step(), "steady step")
                            : report.window.folded ? "the stretches"
                                                   : "0";
  const std::string legend =
      fmt::format("{} kernel  {} copy  {} brief", glyphs.kernel, glyphs.copy, glyphs.brief);
  const std::size_t spare =
      cells - std::min<std::size_t>(cells, start.size() + columns(legend) + end.size());
  text += fmt::format("{:{}}{}{:{}}{}{:{}}{}\n", "", label_width + 4, start, "", spare / 2, legend,
                      "", spare - spare / 2, end);
  if (const std::size_t more = report.overlap.streams.size() - rows.size(); more > 0) {
    text += fmt::format("  and {}\n", count_text(static_cast<Int>(more), "less busy stream"));
  }
  return text;
}

}  // namespace streamcheck

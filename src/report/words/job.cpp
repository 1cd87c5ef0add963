#include "src/report/words/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace streamcheck {
namespace {

std::string late_text(const Communication& job) {
  if (job.late.empty()) return "No rank is clearly late.";
  if (job.roams) return "The late rank changes from step to step.";
  std::vector<std::pair<MaybeInt, Int>> others;
  for (const LateRank& one : job.late | std::views::drop(1)) others.emplace_back(one.rank, one.pid);
  return fmt::format("Late: {}{}.", process_name(job.late[0].pid, job.late[0].rank),
                     others.empty() ? "" : ", and then " + process_names(others));
}

}  // namespace

std::string process_name(Int pid, MaybeInt rank) {
  return rank ? fmt::format("rank {}", *rank) : fmt::format("process {}", pid);
}

std::string process_names(std::vector<std::pair<MaybeInt, Int>> all) {
  std::ranges::sort(all);
  if (all.size() == 1) return process_name(all[0].second, all[0].first);
  const bool ranked = all.front().first.has_value();
  std::vector<std::string> runs;
  const auto number = [&](std::size_t i) { return ranked ? *all[i].first : all[i].second; };
  for (std::size_t first = 0, last = 0; first < all.size(); first = ++last) {
    while (last + 1 < all.size() && number(last + 1) <= number(last) + 1) ++last;
    if (last == first + 1) last = first;
    runs.push_back(last > first ? fmt::format("{} to {}", number(first), number(last))
                                : std::to_string(number(first)));
  }
  return fmt::format("{} {}", ranked ? "ranks" : "processes", fmt::join(runs, ", "));
}

std::vector<std::string> communication_lines(const Report& report) {
  if (!report.is_joined()) return {};
  const Communication& job = *report.communication;
  const Communication::Joined& joined = *job.joined;
  return {
      fmt::format(
          "A job of {}. On average each spends {} on transfer and {} waiting for the others; {} of "
          "that has no compute beside it.",
          count_text(job.ranks, "rank"), duration_text(joined.transfer),
          duration_text(joined.waiting), duration_text(job.exposed)),
      fmt::format("{} Matched: {}{}.{}", late_text(job), count_text(joined.matched, "collective"),
                  joined.by_order ? ", by their order, since the traces name no communicator" : "",
                  joined.clock_offset + joined.clock_error == 0
                      ? ""
                      : fmt::format(" The clocks differ by up to {}, and are aligned to within {}.",
                                    duration_text(joined.clock_offset),
                                    duration_text(joined.clock_error)))};
}

}  // namespace streamcheck

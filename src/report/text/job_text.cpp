#include "src/report/text/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <ranges>
#include <set>

#include "base/statistics.h"
#include "base/text.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostRows = 8;

using AlikeRanks = std::vector<const Rank*>;

// The slowest first. A few ranks have a row each.
std::vector<AlikeRanks> fold_ranks(const Report& report, bool all) {
  constexpr std::size_t kMostUnfolded = 4;
  std::vector<const Rank*> ranks;
  for (const Rank& rank : report.job.ranks) ranks.push_back(&rank);
  std::ranges::stable_sort(ranks, std::greater(), &Rank::own_time);
  std::vector<AlikeRanks> folds;
  for (const Rank* rank : ranks) {
    const Ns margin = scaled(rank->length, report.request.calibration.late_share);
    const auto alike = std::ranges::find_if(folds, [&](const AlikeRanks& fold) {
      return !all && ranks.size() > kMostUnfolded &&
             fold[0]->own_time() - rank->own_time() <= margin &&
             std::abs(fold[0]->busy - rank->busy) <= margin;
    });
    (alike != folds.end() ? *alike : folds.emplace_back()).push_back(rank);
  }
  return folds;
}

std::string communication_text(const Report& report, const Terminal& terminal) {
  const std::vector<std::string> lines = communication_lines(report);
  if (lines.empty()) return {};
  return terminal.bold(terminal.wrap("", lines[0])) + terminal.wrap("", lines[1]) + '\n';
}

std::string collective_name(const Ending::Progress& one) {
  return fmt::format("{}{}{}", spelling(one.kind),
                     one.sequence ? fmt::format(" number {}", *one.sequence + 1) : "",
                     one.bytes > 0 ? " of " + bytes_text(one.bytes) : "");
}

std::string position_text(const Ending::Position& position) {
  if (position.exited) return "the process had ended";
  if (position.state == HostState::kCuda) return "it was waiting in `" + position.name + "`";
  if (position.state == HostState::kUnknown) return "its last launch was";
  return fmt::format("it was last seen {}",
                     state_text(position.state).empty() ? "running" : state_text(position.state));
}

std::string hang_text(const Hang& hang, const Terminal& terminal) {
  const auto lines = [&](const Ending::Place& place) {
    return place.site ? site_lines(*place.site, "", terminal) : "";
  };
  const Ending::Progress& stuck = *hang.entered.front();
  std::vector<std::pair<MaybeInt, Int>> entered;
  for (const Ending::Progress* one : hang.entered) entered.emplace_back(one->rank, one->pid);
  std::string text =
      terminal.wrap(
          "  ", fmt::format("{}{} had not finished; {} had entered it", collective_name(stuck),
                            stuck.own.ranks > 0 ? fmt::format(", in a communicator of {},",
                                                              count_text(stuck.own.ranks, "rank"))
                                                : "",
                            process_names(entered))) +
      lines(stuck);
  if (const Ending::Progress* other = hang.mismatch) {
    text += terminal.wrap(
                "  ", fmt::format("but {} made another call: {}",
                                  process_name(other->pid, other->rank), collective_name(*other))) +
            lines(*other);
  }
  std::map<std::string, std::pair<const Ending::Position*, std::vector<std::pair<MaybeInt, Int>>>>
      places;
  for (const Ending::Position* one : hang.absent) {
    auto& [position, ranks] =
        places[position_text(*one) + (one->site ? site_text(*one->site) : "")];
    position = one;
    ranks.emplace_back(one->rank, one->pid);
  }
  for (const auto& [position, ranks] : places | std::views::values | std::views::take(kMostRows)) {
    text += terminal.wrap("  ", fmt::format("{} had not; {}", process_names(ranks),
                                            position_text(*position))) +
            (position->exited ? "" : lines(*position));
  }
  text += left_out(places.size(), kMostRows);
  if (hang.untraced > 0)
    text +=
        terminal.wrap("  ", "there is no trace of " + count_text(hang.untraced, "other member"));
  return text;
}

}  // namespace

std::string ranks_text(const Report& report, const Terminal& terminal, bool all) {
  const Job& job = report.job;
  if (job.ranks.size() < 2) return {};
  std::vector<AlikeRanks> rows = fold_ranks(report, all);
  const Ns fastest = std::ranges::min(job.ranks, {}, &Rank::own_time).own_time();
  const std::size_t folds = rows.size();
  rows.resize(all ? rows.size() : std::min(rows.size(), kMostRows));
  std::ranges::sort(rows, {}, [](const AlikeRanks& fold) { return std::ranges::min(fold); });

  constexpr std::string_view kRow = "{}{:>10}{:>10}{:>15}{:>8}\n";
  const std::size_t width = std::min<std::size_t>(terminal.width, 100) - 43;
  std::string text = communication_text(report, terminal) +
                     terminal.bold(fmt::format(kRow, fit("Processes", width), "time", "GPU busy",
                                               "communication", "hidden"));
  const auto name = [&](const Rank& rank) {
    const std::string process = process_name(rank.pid, rank.number);
    return report.files.size() == 1
               ? process
               : fmt::format("{} ({})", process,
                             std::filesystem::path(report.files[rank.trace]).filename().string());
  };
  for (const AlikeRanks& fold : rows) {
    const Rank* rank = fold[fold.size() / 2];
    const bool talks = rank->communication > 0;
    std::vector<std::pair<MaybeInt, Int>> members;
    for (const Rank* one : fold) members.emplace_back(one->number, one->pid);
    text += fmt::format(kRow,
                        fit("  " + (fold.size() > 1 ? process_names(members) : name(*rank)), width),
                        duration_text(rank->length), duration_text(rank->busy),
                        talks ? duration_text(rank->communication) : "-",
                        talks ? percent_text(rank->hidden, rank->communication) : "-");
  }
  text += left_out(folds, rows.size());
  if (report.is_joined()) {
    const std::string about = fmt::format(
        "What follows is about {}, with the gains of the whole job.", name(job.slowest()));
    return text + terminal.wrap("", about) + '\n';
  }
  const bool talks =
      std::ranges::any_of(job.ranks, [](const Rank& rank) { return rank.communication > 0; });
  const bool is_one = report.files.size() > 1 || !report.other_models.empty();
  return text +
         terminal.wrap("", fmt::format("The slowest is {}: {}{}, against {} for the fastest.{}",
                                       name(job.slowest()), duration_text(job.slowest().own_time()),
                                       talks ? " apart from waiting for communication" : "",
                                       duration_text(fastest),
                                       is_one ? " What follows is about its trace." : "")) +
         '\n';
}

std::string ending_text(const Ending& ending, const Terminal& terminal, bool all) {
  if (ending.empty()) return {};
  std::set<Int> processes;
  for (const Ending::Place& place : ending.calls) processes.insert(place.pid);
  for (const Ending::Place& place : ending.kernels) processes.insert(place.pid);
  for (const Ending::Place& place : ending.lost) processes.insert(place.pid);
  const auto entry = [&](const Ending::Place& place, const std::string& what) {
    const bool several = processes.size() > 1 || place.rank;
    return terminal.wrap("  ", several ? process_name(place.pid, place.rank) + ": " + what : what) +
           (place.site ? site_lines(*place.site, "", terminal) : "");
  };
  const std::size_t most =
      all ? ending.calls.size() + ending.kernels.size() + ending.lost.size() : kMostRows;
  std::string text = terminal.bold("When the recording ended:\n");
  const std::vector<Hang> hangs = find_hangs(ending);
  for (const Hang& hang : hangs | std::views::take(all ? hangs.size() : kMostRows))
    text += hang_text(hang, terminal);
  if (!all) text += left_out(hangs.size(), kMostRows);
  for (const Ending::StuckCall& call : ending.calls | std::views::take(most)) {
    text += entry(call, fmt::format("thread {} had been in `{}` for {}", call.thread, call.name,
                                    duration_text(call.length)));
  }
  text += left_out(ending.calls.size(), most);
  const auto list = [&](const std::vector<Ending::Kernels>& launches, std::string_view fate) {
    for (const Ending::Kernels& kernels : launches | std::views::take(most)) {
      text += entry(
          kernels,
          fmt::format("{}{} {}", count_text(kernels.count, "launch", "launches"),
                      kernels.name.empty() ? "" : " of `" + short_kernel_name(kernels.name) + "`",
                      fate));
    }
    text += left_out(launches.size(), most);
  };
  list(ending.kernels, "had not finished");
  list(ending.lost, "had finished, but the times were lost");
  return text + '\n';
}

}  // namespace streamcheck

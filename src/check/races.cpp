#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "src/check/check.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

constexpr Int kMostWarnings = 3;

std::string race_text(const Conflict& race) {
  return fmt::format("nothing orders these two (seen {}). {}", count_text(race.count, "time"),
                     conflict_text(race));
}

// Throws if there is nothing else.
void warn_of_unseen_work(const Model& model, bool found_none, std::vector<std::string>& warnings) {
  const Program& program = model.program;
  const auto all = std::ssize(program.work);
  const auto hidden = std::ranges::count_if(program.work.ids(), [&](WorkId id) {
    return model.data.accesses.sight(id) == Sight::kHidden;
  });
  if (hidden == all && found_none && program.hazards.empty())
    throw Error(
        "race cannot be checked: the recording has none of the addresses that the work uses");
  const bool has_pinned = std::ranges::any_of(model.data.accesses.all, [](const Access& access) {
    return access.on_host && access.allocation;
  });
  if (has_pinned && !model.trace().evidence.host_memory)
    warnings.emplace_back(
        "race: the host's use of pinned memory is only checked with `run --data`");
  if (hidden > 0)
    warnings.push_back(fmt::format("race: {} of {} may use memory that the recording does not show",
                                   hidden, count_text(all, "operation")));
}

void add_races(const Model& model, bool fail_if_possible, IgnoreFile& ignored,
               std::vector<Violation>& violations, std::vector<std::string>& warnings) {
  if (const std::string_view why = hinders_race_check(model); !why.empty()) {
    throw Error(
        fmt::format("race cannot be checked: {}", why),
        model.trace().evidence.addresses ? "" : "record with this version's `streamcheck run`");
  }
  Int possible = 0;
  for (const Conflict& race : find_races(model)) {
    const std::string_view rule = race.sureness >= Sureness::kLikely ? kRace : kPossibleRace;
    const Site first = race.first.site.value_or(Site());
    const bool intended = ignored.covers(rule, first);
    if (ignored.covers(rule, race.second.site.value_or(first)) || intended) continue;
    if (rule == kRace || fail_if_possible) {
      violations.push_back({std::string(rule), race_text(race),
                            race.second.site ? race.second.site : race.first.site, race});
    } else if (++possible <= kMostWarnings) {
      warnings.push_back(fmt::format("{}: {}", rule, race_text(race)));
    }
  }
  if (possible > kMostWarnings)
    warnings.push_back(fmt::format("{}: {} more; --fail-on {} lists all", kPossibleRace,
                                   possible - kMostWarnings, kPossibleRace));
  warn_of_unseen_work(model, violations.empty(), warnings);
}

}  // namespace

std::vector<Violation> check_races(const Report& report, bool fail_if_possible, IgnoreFile& ignored,
                                   std::vector<std::string>& warnings) {
  std::vector<Violation> violations;
  for (const Model* model : report.models())
    add_races(*model, fail_if_possible, ignored, violations, warnings);
  return violations;
}

}  // namespace streamcheck

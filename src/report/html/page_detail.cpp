#include "src/report/html/page_data.h"

#include <algorithm>
#include <set>

namespace streamcheck {
namespace {

// With their calls and replays some 7 MB, which a browser reads in a fraction of a second.
constexpr std::size_t kMostDetailed = 40'000;
constexpr std::size_t kMostFirsts = 10'000;

}  // namespace

Detail choose_detail(const Program& program, const std::vector<WorkId>& focuses) {
  const std::vector<WorkId>& all = program.work_by_start;
  if (all.size() <= kMostDetailed) return {all, {{0, program.length}}, /*whole=*/true};
  const auto start_of = [&](WorkId id) { return program.work[id].start; };
  std::vector<bool> near(all.size());
  // The first is what the page opens on, and has half of them.
  std::size_t reach = kMostDetailed / 4;
  for (const WorkId focus : focuses) {
    const std::size_t at =
        std::ranges::lower_bound(all, start_of(focus), {}, start_of) - all.begin();
    for (std::size_t i = at - std::min(at, reach); i < std::min(all.size(), at + reach); ++i)
      near[i] = true;
    reach = kMostDetailed / 4 / focuses.size() + 1;
  }
  Detail detail;
  std::set<NameId> names;
  std::set<StreamId> streams;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Operation& op = program.op(all[i]);
    const bool new_name = op.shape && names.size() < kMostFirsts &&
                          names.insert(program.trace->shapes[op.shape].name).second;
    const bool new_stream = streams.size() < kMostFirsts && streams.insert(op.stream).second;
    if (near[i] || new_name || new_stream) detail.work.push_back(all[i]);
    if (!near[i]) continue;
    if (i == 0 || !near[i - 1]) detail.stretches.emplace_back(i > 0 ? start_of(all[i]) : 0, 0);
    detail.stretches.back().second = i + 1 < all.size() ? start_of(all[i + 1]) : program.length;
  }
  return detail;
}

Lanes choose_lanes(const Report& report) {
  const Program& program = report.model->program;
  Lanes lanes{.of_stream = Table<StreamId, Int>(report.trace.streams.size(), -1)};
  for (const WorkId id : program.work.ids()) lanes.of_stream[program.op(id).stream] = 0;
  for (const StreamId id : lanes.of_stream.ids()) {
    if (lanes.of_stream[id] < 0) continue;
    lanes.of_stream[id] = std::ssize(lanes.streams);
    lanes.streams.push_back(id);
  }
  return lanes;
}

}  // namespace streamcheck

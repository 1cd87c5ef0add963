#include "src/report/html/page_data.h"

#include <algorithm>

#include "analyzer/diagnose/pricer.h"
#include "analyzer/replay/replay.h"

namespace streamcheck {
namespace {

using Times = Table<WorkId, std::pair<Ns, Ns>>;

// How busy each lane is in equal parts of the run: a digit for each, and 0 only if it is idle.
Json summary_json(const Program& program, const Times& times, Ns length, const Lanes& lanes) {
  constexpr Ns kMostCells = 200'000;
  const Ns bins = std::clamp<Ns>(kMostCells / std::ssize(lanes.streams), 16, 4096);
  const Ns bin = length / bins + 1;
  std::vector<std::vector<Ns>> busy(lanes.streams.size(), std::vector<Ns>(bins));
  for (const WorkId id : times.ids()) {
    const auto [start, end] = times[id];
    std::vector<Ns>& lane = busy[lanes.of_stream[program.op(id).stream]];
    for (Ns i = std::max<Ns>(0, start / bin); i < bins && i * bin < end; ++i)
      lane[i] += std::min(end, (i + 1) * bin) - std::max(start, i * bin);
  }
  return {{"bin", bin},
          {"lanes", array_of(busy, [&](const std::vector<Ns>& lane) {
             std::string digits;
             for (const Ns time : lane)
               digits += static_cast<char>('0' + std::min<Ns>(9, (9 * time + bin - 1) / bin));
             return digits;
           })}};
}

// At equal distances in the recording: when the replay has done all work that had started by then.
Json progress_json(const Program& program, const Times& times) {
  constexpr Ns kMoments = 4096;
  Json progress = Json::array();
  Ns reached = 0;
  auto next = program.work_by_start.begin();
  for (Ns i = 0; i <= kMoments; ++i) {
    const Ns moment = scaled(program.length, share(i, kMoments));
    for (; next != program.work_by_start.end() && program.work[*next].start < moment; ++next)
      reached = std::max(reached, times[*next].second);
    progress.push_back(reached);
  }
  return progress;
}

}  // namespace

Json page_replay(const Model& model, const std::vector<const Finding*>& fixed, const Detail& detail,
                 const Lanes& lanes) {
  const Program& program = model.program;
  Replay run{.length = program.length};
  if (fixed.empty()) {
    for (const Work& work : program.work) run.times.add({work.start, work.end});
  } else {
    Fixes fixes;
    for (const Finding* finding : fixed) fixes.push_back(finding->fix.get());
    // A fix that has only an upper bound is shown at that.
    const bool at_best = fixed.size() == 1 && fixed[0]->advice.upper_bound;
    run = replay(model, edits_of(fixes, HostCallId(0), program.calls.size()),
                 {.estimate = at_best ? Estimate::kHigh : Estimate::kLow,
                  .keeps_host_work = !at_best,
                  .with_times = true});
  }
  Json json{{"length", run.length}};
  if (!detail.whole) json["summary"] = summary_json(program, run.times, run.length, lanes);
  if (fixed.empty()) return json;
  if (!detail.whole) json["progress"] = progress_json(program, run.times);
  // Differences have fewer digits.
  Json& moves = json["moves"];
  Ns before = 0;
  for (const WorkId id : detail.work) {
    const auto [start, end] = run.times[id];
    moves.push_back(start - std::exchange(before, start));
    moves.push_back(end - start - program.work[id].length());
  }
  return json;
}

}  // namespace streamcheck

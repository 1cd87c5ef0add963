#include <algorithm>
#include <map>
#include <set>

#include "analyzer/causes/patterns.h"
#include "base/containers.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

// Consecutive calls of a thread that one graph could replace.
class Run {
 public:
  void add(const Model& model, const Table<ShapeId, Int>& uses, HostCallId id) {
    const HostCall& call = model.program.calls[id];
    host_ += (calls_.empty() ? 0 : call.gap) + call.head + call.tail;
    calls_.push_back(id);
    for (const WorkId work : call.work()) {
      ++launches_;
      gpu_ += model.program.work[work].length();
      const ShapeId shape = model.program.op(work).shape;
      if (shape && uses[shape] >= model.calibration().fewest_steps) ++repeated_;
    }
  }

  void close(const Model& model, std::vector<Suspect>& suspects) {
    // A graph pays for its building only if the same kernels run again, with the same sizes.
    if (launches_ >= model.calibration().fewest_graph_nodes && 2 * repeated_ >= launches_ &&
        gpu_ < std::max(2 * host_, launches_ * model.calibration().short_work)) {
      HostCallId first_launch;
      for (const HostCallId id : calls_) {
        const HostCall& call = model.program.calls[id];
        if (!first_launch && call.work_count == 0) continue;
        const Change changes = first_launch ? Change::kInGraph | Change::kNoGap : Change::kInGraph;
        if (!first_launch) first_launch = id;
        suspects.push_back(
            {id, changes, call.gap + call.head, call.work_count > 0 ? HostCallId() : first_launch});
      }
    }
    *this = {};
  }

 private:
  std::vector<HostCallId> calls_;
  Int launches_ = 0;
  Int repeated_ = 0;  // kernels that are launched alike elsewhere
  Ns host_ = 0;
  Ns gpu_ = 0;
};

bool fits_in_graph(const Model& model, const HostCall& call) {
  using enum CallKind;
  // A full queue is no obstacle: a graph takes one place in it.
  if (!call.label || (call.wait != Wait::kNothing && call.stall != Reason::kQueueFull))
    return false;
  if (call.kind == kOther) return !call.captured && call.head < dispatch_limit(model, call);
  if (call.kind == kCopyAsync)
    return call.work_count == 0 ||
           model.program.op(call.first_work).host_memory != MemoryKind::kPageable;
  return call.kind == kLaunch || call.kind == kMemset || call.kind == kEventRecord ||
         call.kind == kStreamWait ||
         ((call.kind == kPoolAlloc || call.kind == kPoolFree) &&
          call.head < dispatch_limit(model, call));
}

// Where a framework is slow to issue each launch, its slower operators are more of the same.
Ns longest_dispatch(const Model& model) {
  std::vector<Ns> gaps;
  for (const HostCall& call : model.program.calls) {
    if (call.kind == CallKind::kLaunch && call.gap <= dispatch_limit(model, call))
      gaps.push_back(call.gap);
  }
  return median(std::move(gaps)) * model.calibration().dispatch_spread;
}

void add_building(const Model& model, std::vector<Suspect>& suspects) {
  std::set<LabelId> nodes;
  for (const Suspect& suspect : suspects) nodes.insert(model.program.calls[suspect.call].label);
  const Calibration& calibration = model.calibration();
  Edit& first = suspects.front().edit;
  first = Edit::costs_more(
      std::max(std::ssize(nodes), calibration.fewest_graph_nodes) * calibration.graph_build_cost,
      first.changes);
}

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  Table<ShapeId, Int> uses(model.trace().shapes.size());
  for (const WorkId id : program.work.ids()) {
    if (const ShapeId shape = program.op(id).shape) ++uses[shape];
  }
  const Ns longest = longest_dispatch(model);
  std::vector<Suspect> suspects;
  suspects.reserve(program.calls.size());
  Table<ThreadId, Run> runs(model.trace().threads.size());
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    if (!call.thread) continue;
    const bool fits = fits_in_graph(model, call);
    if (!fits || call.handed_off || call.gap > std::max(longest, dispatch_limit(model, call)))
      runs[call.thread].close(model, suspects);
    if (fits) runs[call.thread].add(model, uses, id);
  }
  for (Run& run : runs) run.close(model, suspects);
  sort_nearly_sorted(suspects, [](const Suspect& a, const Suspect& b) { return a.call < b.call; });
  if (!suspects.empty()) add_building(model, suspects);
  return suspects;
}

// Capture fails at a wait. The cause of the waits, if they cut each step into pieces that all have
// under half of its launches; else empty.
std::string_view cut_by(const Case& found) {
  if (found.loop == nullptr) return {};
  const Program& program = found.model.program;
  Int launches = 0;
  Int in_longest_pieces = 0;
  std::map<std::string_view, Int> waits;
  for (Int step = found.loop->warm_up; step < found.loop->count(); ++step) {
    Int piece = 0;
    Int longest = 0;
    for (HostCallId id = found.loop->firsts[step]; id < found.loop->firsts[step + 1]; ++id.value) {
      const HostCall& call = program.calls[id];
      if (call.stall == Reason::kSync || call.stall == Reason::kBlockingCopy) {
        ++waits[spelling(call.stall)];
        piece = 0;
      } else if (call.work_count > 0) {
        ++launches;
        longest = std::max(longest, ++piece);
      }
    }
    in_longest_pieces += longest;
  }
  if (2 * in_longest_pieces >= launches || waits.empty()) return {};
  return std::ranges::max_element(waits, {}, [](const auto& entry) { return entry.second; })->first;
}

// Whether some launches of two steady steps in a row were given different addresses.
bool addresses_change(const Case& found) {
  const Model& model = found.model;
  if (!model.data.known || found.loop == nullptr) return false;
  std::map<LabelId, std::vector<OperandsId>> before;
  std::map<LabelId, std::vector<OperandsId>> now;
  Int step = 0;
  for (const Suspect& suspect : found.suspects) {
    const HostCall& call = model.program.calls[suspect.call];
    if (call.work_count == 0 || !found.loop->is_steady(suspect.call)) continue;
    if (std::exchange(step, found.loop->step_of(suspect.call)) !=
        found.loop->step_of(suspect.call)) {
      for (const auto& [label, sets] : now) {
        if (before[label].size() == sets.size() && before[label] != sets) return true;
      }
      before = std::exchange(now, {});
    }
    now[call.label].push_back(
        model.trace().memory.operands[model.program.work[call.first_work].op]);
  }
  return false;
}

Advice advise(const Case& found) {
  const Program& program = found.model.program;
  const auto median_of = [&](auto measure) {
    std::vector<Ns> values;
    values.reserve(found.suspects.size());
    for (const Suspect& suspect : found.suspects) {
      if (!suspect.part_of) values.push_back(measure(suspect));
    }
    return duration_text(median(std::move(values)));
  };
  const auto length = [&](const Suspect& suspect) {
    return program.work[program.calls[suspect.call].first_work].length();
  };
  const std::string_view after = cut_by(found);
  std::vector<Fact> evidence{
      Remark{"The median one of {} ran for {}.",
             {count_text(found.calls, "launch", "launches"), median_of(length)}}};
  if (!after.empty())
    evidence.emplace_back(
        Remark{"The host also waits within each step, and a capture fails at a wait."});
  return {
      .headline = {"host-bound, {} a launch: the kernels are too short to keep the GPU busy",
                   {duration_text(found.cost / found.calls)}},
      .evidence = std::move(evidence),
      .host =
          program.samples[found.call().thread].empty() ? std::vector<HostShare>() : host_of(found),
      .fix = fix_text(
          found, Remedy::kUseGraphs,
          fmt::format(
              "capture the sequence once and launch it as a CUDA graph, and pass any value that "
              "changes through device memory{}. Merged kernels can gain more",
              addresses_change(found) ? ". Its addresses change between steps, so capture as many "
                                        "steps as it takes for them to come round"
                                      : "")),
      .check =
          "a graph freezes sizes, addresses and every argument passed by value, such as a time "
          "step, and runs no host code between its launches",
      .after = after};
}

}  // namespace

extern const Cause kShortKernels{.name = "short-kernels",
                                 .grouping = Grouping::kWhole,
                                 .recurrence = Recurrence::kOnlyInLoop,
                                 .find = find,
                                 .advise = advise,
                                 .is_rewrite = true};

}  // namespace streamcheck

#include "analyzer/replay/excerpt.h"

#include <algorithm>

namespace streamcheck {
namespace {

// Renumbers the ids in [first, end) from 0, and makes all others none.
template <class IdType>
struct Renumbering {
  IdType first;
  IdType end;
  IdType operator()(IdType id) const {
    return id >= first && id < end ? IdType(id.value - first.value) : IdType();
  }
};

bool has_lost_its_target(const Step& step) {
  if (step.wait == Wait::kEvent || step.wait == Wait::kOtherCall) return !step.other;
  return (step.wait == Wait::kWorkStart || step.wait == Wait::kWorkEnd) && !step.awaited;
}

}  // namespace

Model excerpt(const Model& model, StepId first, std::size_t count) {
  const Program& whole = model.program;
  const Step& last = whole.steps[StepId(first.value + count - 1)];
  const Renumbering<StepId> step_id{first, StepId(first.value + count)};
  const Renumbering<WorkId> work_id{whole.steps[first].first_work,
                                    WorkId(last.first_work.value + last.work_count)};
  Model part{.program = {.trace = whole.trace, .range_end = step_id(whole.range_end)},
             .resources = model.resources,
             .latencies = model.latencies,
             .typical = model.typical,
             .pinned = model.pinned};
  Program& program = part.program;
  program.steps.reserve(count);
  for (StepId id = first; id < step_id.end; ++id.value) {
    Step step = whole.steps[id];
    for (const WorkId original : step.work()) {
      Work work = whole.work[original];
      work.step = step_id(id);
      work.after = work_id(work.after);
      program.work.add(work);
      for (std::size_t i = 0; i < part.alone.size(); ++i) {
        if (!model.alone[i].empty()) part.alone[i].add(model.alone[i][original]);
      }
    }
    step.first_work.value -= work_id.first.value;
    step.previous = step_id(step.previous);
    step.other = step_id(step.other);
    step.awaited = work_id(step.awaited);
    if (has_lost_its_target(step)) {
      step.wait = Wait::kNothing;
      step.stall = Reason::kNone;
    }
    if (step.handed_off) {
      for (const StepId other : whole.handed_off_by(id)) {
        if (step_id(other)) program.handoffs.emplace_back(step_id(id), step_id(other));
      }
    }
    if (const auto callback = whole.callbacks.find(id); callback != whole.callbacks.end())
      program.callbacks[step_id(id)] = callback->second;
    program.add_overheads(program.steps.add(step), whole.overheads(id));
  }
  for (auto edge = std::ranges::lower_bound(whole.graph_edges, std::pair(work_id.first, WorkId(0)));
       edge != whole.graph_edges.end() && edge->first < work_id.end; ++edge) {
    program.graph_edges.emplace_back(work_id(edge->first), work_id(edge->second));
  }
  return part;
}

}  // namespace streamcheck

#include <algorithm>

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

// Most event waits are needed: a kernel waits for its upload, branches fork and join. What is
// suspect is a kernel that waits for another stream's kernel while neither stream does anything
// else, since that uses two streams as one.
class Turns {
 public:
  explicit Turns(const Model& model) : model_(model), busy_(model.trace().streams.size()) {
    for (const WorkId id : model.program.work_by_start) {
      busy_[model.program.op(id).stream].add(model.program.work[id].start,
                                             model.program.work[id].end);
    }
  }

  bool taken_by(WorkId awaited, WorkId waiter) const {
    return is_computation(awaited) && is_computation(waiter) && ran_without(awaited, waiter) &&
           ran_without(waiter, awaited);
  }

 private:
  bool is_computation(WorkId id) const {
    const Operation& op = model_.program.op(id);
    return op.kind == OpKind::kKernel && !model_.trace().shapes[op.shape].communication;
  }

  bool ran_without(WorkId id, WorkId stream_of) const {
    constexpr Ns kNegligible = 10;  // a tenth
    const Work& work = model_.program.work[id];
    return busy_[model_.program.op(stream_of).stream].within(work.start, work.end) * kNegligible <=
           work.length();
  }

  const Model& model_;
  Table<StreamId, IntervalSet> busy_;
};

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  if (std::ranges::find(program.steps, CallKind::kStreamWait, &Step::kind) == program.steps.end())
    return {};
  const Turns turns(model);
  std::vector<Suspect> suspects;
  Table<StreamId, WorkId> last_work(model.trace().streams.size());
  Table<StreamId, std::vector<StepId>> open_waits(model.trace().streams.size());
  FlatMap<StepId, WorkId> recorded_after;
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    if (!step.stream) continue;
    if (step.kind == CallKind::kEventRecord && last_work[step.stream])
      recorded_after.add(id, last_work[step.stream]);
    if (step.kind == CallKind::kStreamWait && recorded_after.get(step.other))
      open_waits[step.stream].push_back(id);
    if (step.work_count == 0) continue;
    for (const StepId wait : open_waits[step.stream]) {
      const WorkId awaited = recorded_after.get(program.steps[wait].other);
      if (turns.taken_by(awaited, step.first_work)) {
        suspects.push_back(
            {wait, Edit::kRemoved, std::max<Ns>(0, program.work[awaited].end - step.start)});
      }
    }
    open_waits[step.stream].clear();
    last_work[step.stream] = WorkId(step.first_work.value + step.work_count - 1);
  }
  std::ranges::sort(suspects, {}, &Suspect::step);
  return suspects;
}

Advice advise(const Case& found) {
  const WorkId held = most_delayed(found, Reason::kEventWait);
  return {
      .headline = fmt::format("{} made streams take turns", count_text(found.calls, "event wait")),
      .evidence =
          held ? held_work_sentence(found.model, held)
               : fmt::format(
                     "{} ties {} to another stream's last kernel, and the two never run together.",
                     call_phrase(found.model, found.worst),
                     stream_name(found.model.trace(), found.step().stream)),
      .fix =
          "wait only for the work whose data is needed; a second buffer lets one stream run a step "
          "ahead",
      .check =
          "if each kernel does need the one before, this is one chain, and no use of streams will "
          "shorten it"};
}

std::string_view lacks(const Model& model) {
  return model.trace().evidence.event_links ? ""
                                            : "the trace does not say which event a wait was for";
}

}  // namespace

const Cause kEventWait{"event-wait", Grouping::kByLine, Recurrence::kIfRepeated, find, advise,
                       lacks};

}  // namespace streamcheck

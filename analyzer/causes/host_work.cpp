#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  Table<ThreadId, StepId> last_issue(model.trace().threads.size());
  for (const Work& work : program.work) {
    if (const ThreadId thread = program.steps[work.step].thread) last_issue[thread] = work.step;
  }
  std::vector<Suspect> suspects;
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    if (!step.call || !last_issue[step.thread] || id > last_issue[step.thread]) continue;
    const Ns limit = dispatch_limit(model, step);
    if (step.gap <= limit) continue;
    const Overheads overheads = program.overheads(id);
    const Ns until = step.start - overheads.loading - overheads.recorder;
    const Ns idle = idle_time(model, step, until - step.gap, until);
    if (idle > limit / 2) suspects.push_back({id, Edit::kNoGap, idle});
  }
  return suspects;
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  const Step& step = found.step();
  const Operation* op = model.program.sole_op(step);
  const bool before_batch = framework_of(model, step) == Framework::kPyTorch && op != nullptr &&
                            op->direction == Direction::kUpload;
  return {
      .headline = fmt::format("the GPU idled for {} while the program made no CUDA call",
                              duration_text(found.cost)),
      .evidence = fmt::format(
          "{} lasted {}, and ended with {} at {}.",
          found.calls > 1 ? "One of " + count_text(found.calls, "such stretch", "such stretches")
                          : "That stretch",
          duration_text(step.gap), call_phrase(model, found.worst),
          moment_text(step.start, step.gap)),
      .fix = before_batch ? "this looks like waiting on the data loader: raise num_workers, "
                            "set persistent_workers=True, or make each sample cheaper"
                          : "speed up the code before this call, move it to another thread, or "
                            "issue GPU work ahead of it",
      .check = "the gain is an upper bound: it takes that host time to be gone altogether",
      .upper_bound = true};
}

}  // namespace

const Cause kHostWork{"host-work", Grouping::kByLine, Recurrence::kIfRepeated, find, advise};

}  // namespace streamcheck

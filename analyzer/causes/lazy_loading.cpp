#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  std::vector<Suspect> suspects;
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    if (step.first_work.value == program.work.size()) break;
    const Ns loading = program.overheads(id).loading;
    if (step.work_count > 0 && program.work[step.first_work].fence != Fence::kNone) {
      suspects.push_back(
          {id, Edit::kPreloaded, loading + program.work[step.first_work].start - step.start});
    } else if (step.kind == CallKind::kModuleLoad) {
      suspects.push_back({id, Edit::kRemoved | Edit::kPreloaded, loading + step.end - step.start});
    } else if (loading > 0) {
      suspects.push_back({id, Edit::kPreloaded, loading});
    }
  }
  return suspects;
}

std::string evidence_for(const Case& found) {
  const Model& model = found.model;
  const Step& step = found.step();
  if (step.work_count > 0 && model.program.work[step.first_work].fence != Fence::kNone) {
    return held_work_sentence(model, step.first_work) + " This was its first launch.";
  }
  const Ns before_call = model.program.overheads(found.worst).loading;
  const Ns loading = before_call + (step.kind == CallKind::kModuleLoad ? step.end - step.start : 0);
  const WorkId next = next_work(model, found.worst, step.thread);
  return fmt::format("The driver spent {} loading or compiling code at {}{}.",
                     duration_text(loading), moment_text(step.start - before_call, loading),
                     next ? ", before " + work_phrase(model, next) : "");
}

Advice advise(const Case& found) {
  return {.headline = fmt::format("loading kernels at their first use held up {}",
                                  count_text(found.calls, "call")),
          .evidence = evidence_for(found),
          .fix = "launch each kernel once during set-up, or set CUDA_MODULE_LOADING=EAGER",
          .check =
              "the loading itself only moves to start-up, and eager loading takes more time and "
              "memory there",
          .inferred = !found.model.trace().evidence.driver_overheads &&
                      found.step().kind != CallKind::kModuleLoad};
}

}  // namespace

const Cause kLazyLoading{"lazy-loading", Grouping::kWhole, Recurrence::kOnce, find, advise};

}  // namespace streamcheck

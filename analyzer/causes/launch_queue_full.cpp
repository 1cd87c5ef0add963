#include <algorithm>

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

// A full queue costs nothing unless another stream starves behind it. So the suspects are runs of
// launches that blocked, that go to several streams, and that nothing else puts in order.
void close_run(const Model& model, std::vector<StepId>& run, std::vector<Suspect>& suspects) {
  const Program& program = model.program;
  const auto blocked = std::ranges::find(run, Reason::kQueueFull,
                                         [&](StepId id) { return program.steps[id].stall; });
  const auto other_stream = [&](StepId id) {
    return program.steps[id].stream != program.steps[*blocked].stream;
  };
  if (blocked != run.end() && std::any_of(blocked, run.end(), other_stream)) {
    for (const StepId id : run) {
      const Step& step = program.steps[id];
      const bool waited = step.stall == Reason::kQueueFull;
      suspects.push_back({id, waited ? Edit::kAlternated | Edit::kNoWait : Edit::kAlternated,
                          step.blocked(), waited ? StepId() : *blocked});
    }
  }
  run.clear();
}

std::vector<Suspect> find(const Model& model) {
  std::vector<Suspect> suspects;
  Table<ThreadId, std::vector<StepId>> runs(model.trace().threads.size());
  for (const StepId id : model.program.steps.ids()) {
    const Step& step = model.program.steps[id];
    if (!step.thread) continue;
    const bool movable = step.work_count > 0 && !step.handed_off &&
                         (step.wait == Wait::kNothing || step.stall == Reason::kQueueFull) &&
                         model.trace().streams[step.stream].kind != StreamKind::kLegacy;
    if (movable) {
      runs[step.thread].push_back(id);
    } else {
      close_run(model, runs[step.thread], suspects);
    }
  }
  for (std::vector<StepId>& run : runs) close_run(model, run, suspects);
  std::ranges::sort(suspects, {}, &Suspect::step);
  return suspects;
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  const auto step = [&](const Suspect& suspect) -> const Step& {
    return model.program.steps[suspect.step];
  };
  const Step& first = step(*std::ranges::find(found.suspects, StepId(), &Suspect::part_of));
  const Step& starved = step(*std::ranges::find_if(found.suspects, [&](const Suspect& suspect) {
    return step(suspect).start >= first.start && step(suspect).stream != first.stream;
  }));
  return {.headline = fmt::format("{} on a full queue while another stream had nothing",
                                  count_text(found.calls, "launch blocked", "launches blocked")),
          .evidence = fmt::format(
              "From {} on, launches to {} returned only as earlier ones ended. {} could be issued "
              "only at {}.",
              moment_text(first.start, kMillisecond), stream_name(model.trace(), first.stream),
              work_phrase(model, starved.first_work), moment_text(starved.start, kMillisecond)),
          .fix =
              "issue to the streams in turn, or from a thread each; CUDA_SCALE_LAUNCH_QUEUES=4x "
              "puts the limit off",
          .check = "the streams' work must not depend on the order in which it is issued",
          .inferred = !model.trace().evidence.driver_overheads};
}

}  // namespace

const Cause kLaunchQueueFull{"launch-queue-full", Grouping::kWhole, Recurrence::kAlways, find,
                             advise};

}  // namespace streamcheck

#include "analyzer/causes/phrases.h"

#include <algorithm>

#include "analyzer/causes/queries.h"
#include "trace/cuda_api.h"

namespace streamcheck {
namespace {

std::string_view copy_noun(Direction direction) {
  switch (direction) {
    case Direction::kUpload: return "upload";
    case Direction::kDownload: return "download";
    case Direction::kPeer: return "peer copy";
    default: return "copy";
  }
}

// What a constraint waited for. A marker in between is named, since the timeline shows no trace of
// it.
std::string awaited_phrase(const Model& model, const Constraint& constraint) {
  const Step& via = model.program.steps[constraint.via];
  if (constraint.reason == Reason::kCallback) return "a host function";
  std::string work = work_phrase(model, constraint.work);
  if (constraint.reason == Reason::kEventWait) return "an event recorded after " + work;
  if (constraint.reason == Reason::kBarrier && via.work_count == 0) {
    return fmt::format("{} on the default stream, which waited for {}",
                       call_phrase(model, constraint.via), work);
  }
  return work;
}

}  // namespace

std::string work_name(const Model& model, WorkId id) {
  const Trace& trace = model.trace();
  const Operation& op = model.program.op(id);
  if (op.kind == OpKind::kKernel)
    return short_kernel_name(trace.names[trace.shapes[op.shape].name]);
  return fmt::format("{} {}", bytes_text(op.bytes),
                     op.kind == OpKind::kCopy ? copy_noun(op.direction) : "memset");
}

std::string work_phrase(const Model& model, WorkId id) {
  const Operation& op = model.program.op(id);
  const std::string name = work_name(model, id);
  return fmt::format("{} ({})", op.kind == OpKind::kKernel ? "`" + name + "`" : "the " + name,
                     stream_name(model.trace(), op.stream));
}

std::string_view call_name(const Model& model, StepId id) {
  const Step& step = model.program.steps[id];
  const Site* site = site_of(model, step);
  if (site != nullptr && !site->api.empty()) return site->api;
  return step.call ? plain_api_name(model.trace().names[model.program.label(step).name]) : "";
}

std::string call_phrase(const Model& model, StepId id) {
  return model.program.steps[id].call ? fmt::format("`{}`", call_name(model, id))
                                      : "a call before the window";
}

std::string held_work_sentence(const Model& model, WorkId id) {
  const Work& work = model.program.work[id];
  const Ns issued = model.program.steps[work.step].start;
  std::string text = fmt::format("{} was issued at {} and started at {}.", work_phrase(model, id),
                                 moment_text(issued, work.start - issued),
                                 moment_text(work.start, work.start - issued));
  const Constraint& last = model.observed.last[id];
  if (!last.work && last.reason != Reason::kCallback) return text;
  text += " It waited for " + awaited_phrase(model, last);
  if (last.reason == Reason::kConnection) return text + " to start.";
  // The legacy stream's work is only the middle of the story.
  if (last.reason == Reason::kBarrier && model.program.work[last.work].step == last.via) {
    const Constraint& before = model.observed.last[last.work];
    if (before.reason == Reason::kBarrier && before.work)
      text += ", which waited for " + work_phrase(model, before.work);
  }
  return text + ".";
}

std::string slow_call_sentence(const Model& model, StepId id) {
  const Step& step = model.program.steps[id];
  const Ns length = step.end - step.start;
  std::string text = fmt::format("{} at {} held its thread for {}", call_phrase(model, id),
                                 moment_text(step.start, length), duration_text(length));
  const WorkId awaited = model.observed.steps.get(id).work;
  if (step.blocked() > 0 && awaited) {
    text += fmt::format(", {} of it waiting for {}", duration_text(step.blocked()),
                        work_phrase(model, awaited));
  }
  const WorkId next = next_work(model, StepId(id.value + std::size_t{1}), step.thread);
  if (!next) return text + ".";
  return text +
         fmt::format(". Only then could it issue {}, at {}.", work_phrase(model, next),
                     moment_text(model.program.steps[model.program.work[next].step].start, length));
}

WorkId next_work(const Model& model, StepId from, ThreadId thread) {
  for (std::size_t i = from.value; i < model.program.steps.size(); ++i) {
    const Step& step = model.program.steps[StepId(i)];
    if (step.thread == thread && step.work_count > 0) return step.first_work;
  }
  return {};
}

WorkId most_delayed(const Case& found, Reason reason) {
  const Model& model = found.model;
  WorkId worst;
  Ns longest = 0;
  Table<StreamId, Ns> stream_free(model.trace().streams.size());
  for (const WorkId id : model.program.work.ids()) {
    const Work& work = model.program.work[id];
    const Constraint& last = model.observed.last[id];
    const Ns could_start =
        std::max(std::exchange(stream_free[model.program.op(id).stream], work.end),
                 model.program.steps[work.step].issued());
    // Of the legacy stream's own work and the work that it holds back, the second tells more.
    const bool is_victim = reason != Reason::kBarrier || last.via != work.step;
    const Ns delay = (last.met - could_start) / (is_victim ? 1 : 2);
    // The earliest of several that are alike is the easiest to find on a timeline.
    if (last.reason == reason && delay > longest + longest / 2 &&
        std::ranges::binary_search(found.suspects, last.via, {}, &Suspect::step)) {
      worst = id;
      longest = delay;
    }
  }
  return worst;
}

}  // namespace streamcheck

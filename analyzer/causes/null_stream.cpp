#include <algorithm>

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

// The blocking streams with work in the window, by context. Only these synchronize with the legacy
// stream.
Table<ContextId, Int> blocking_streams(const Model& model) {
  const Trace& trace = model.trace();
  Table<StreamId, bool> seen(trace.streams.size());
  Table<ContextId, Int> count(trace.contexts.size());
  for (const Step& step : model.program.steps) {
    if (step.work_count == 0 || seen[step.stream]) continue;
    seen[step.stream] = true;
    if (joins_legacy_stream(trace.streams[step.stream].kind)) ++count[step.context];
  }
  return count;
}

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  std::vector<Suspect> suspects = threads_sharing_a_stream(model, /*legacy=*/true);
  const Table<ContextId, Int> blocking = blocking_streams(model);
  Table<StepId, bool> taken(program.steps.size());
  for (const Suspect& suspect : suspects) taken[suspect.step] = true;
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    // A copy that holds the host is blocking-copy's, whose fix also takes it off this stream.
    if (!step.call || !step.stream ||
        model.trace().streams[step.stream].kind != StreamKind::kLegacy ||
        blocking[step.context] == 0 || (step.work_count == 0 && !is_marker(step.kind)) ||
        step.stall == Reason::kBlockingCopy || taken[id]) {
      continue;
    }
    const Constraint last = step.work_count > 0 && step.kind != CallKind::kGraphLaunch
                                ? model.observed.last[step.first_work]
                                : model.observed.steps.get(id);
    suspects.push_back({id, Edit::kNoBarrier, std::max<Ns>(0, last.met - step.start)});
  }
  std::ranges::sort(suspects, {}, &Suspect::step);
  return suspects;
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  if (std::ranges::all_of(found.suspects, [](const Suspect& suspect) {
        return suspect.edits == Edit::kOwnStream;
      })) {
    return {.headline = fmt::format("{} queue their work on the one default stream",
                                    count_text(thread_count(found), "thread")),
            .evidence = held_work_sentence(model, found.step().first_work),
            .fix = "give each thread a stream, or compile with --default-stream per-thread",
            .check = "no thread may rely on the default stream to see another's results"};
  }
  const WorkId held = most_delayed(found, Reason::kBarrier);
  const bool launches = found.step().kind == CallKind::kLaunch;
  const bool cupy = framework_of(model, found.step()) == Framework::kCuPy;
  return {.headline = fmt::format(
              "{} on the default stream held back {}",
              launches ? count_text(found.calls, "launch", "launches")
                       : count_text(found.calls, "call"),
              count_text(blocking_streams(model)[found.step().context], "other stream")),
          .evidence = held ? held_work_sentence(model, held)
                           : fmt::format("{} went to the default stream, which waits for every "
                                         "blocking stream and holds them all back.",
                                         call_phrase(model, found.worst)),
          .fix = cupy ? "run it inside `with stream:`, or create the others with "
                        "cupy.cuda.Stream(non_blocking=True)"
                      : "issue it on the stream it belongs to, or create the others with "
                        "cudaStreamNonBlocking",
          .check = "nothing may rely on the default stream to order this work"};
}

std::string_view lacks(const Model& model) {
  return model.trace().evidence.stream_flags ? ""
                                             : "the trace does not say which streams are blocking";
}

}  // namespace

const Cause kNullStream{"null-stream", Grouping::kByLine, Recurrence::kIfRepeated, find, advise,
                        lacks};

}  // namespace streamcheck

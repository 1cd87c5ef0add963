#include <algorithm>
#include <map>

#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

// The blocking streams with work in the window, by context. Only these synchronize with the legacy
// stream.
Table<ContextId, Int> blocking_streams(const Model& model) {
  const Trace& trace = model.trace();
  Table<StreamId, bool> seen(trace.streams.size());
  Table<ContextId, Int> count(trace.contexts.size());
  for (const HostCall& call : model.program.calls) {
    if (call.work_count == 0 || seen[call.stream]) continue;
    seen[call.stream] = true;
    if (joins_legacy_stream(trace.streams[call.stream].kind)) ++count[call.context];
  }
  return count;
}

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  std::vector<Suspect> suspects = threads_sharing_a_stream(model, /*legacy=*/true);
  const Table<ContextId, Int> blocking = blocking_streams(model);
  Table<HostCallId, bool> taken(program.calls.size());
  for (const Suspect& suspect : suspects) taken[suspect.call] = true;
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    // A copy that holds the host is blocking-copy's, whose fix also takes it off this stream.
    if (!call.label || !call.stream ||
        model.trace().streams[call.stream].kind != StreamKind::kLegacy ||
        blocking[call.context] == 0 || (call.work_count == 0 && !is_marker(call.kind)) ||
        call.stall == Reason::kBlockingCopy || taken[id]) {
      continue;
    }
    const Constraint last = call.work_count > 0 && call.kind != CallKind::kGraphLaunch
                                ? model.observed.last[call.first_work]
                                : model.observed.calls.get(id);
    suspects.push_back({id, Change::kNoBarrier, std::max<Ns>(0, last.met - call.start)});
  }
  std::ranges::sort(suspects, {}, &Suspect::call);
  return suspects;
}

// Whether each call shares its data with just one other stream, so that it was meant for that one.
bool each_belongs_to_a_stream(const Case& found) {
  const Model& model = found.model;
  const Program& program = model.program;
  std::map<WorkId, StreamId> homes;
  for (const Suspect& suspect : found.suspects) {
    for (const WorkId id : program.calls[suspect.call].work()) homes[id] = {};
  }
  const auto agrees = [&](WorkId id, WorkId other) {
    const auto home = homes.find(id);
    const StreamId stream = homes.contains(other) ? homes[other] : program.op(other).stream;
    if (home == homes.end() || !stream || model.trace().streams[stream].kind == StreamKind::kLegacy)
      return true;
    if (!home->second) home->second = stream;
    return home->second == stream;
  };
  const auto agree = [&](const Hazard& hazard) {
    return agrees(hazard.later, hazard.earlier) && agrees(hazard.earlier, hazard.later);
  };
  return std::ranges::all_of(program.hazards, agree) &&
         std::ranges::all_of(program.hazards | std::views::reverse, agree) &&
         std::ranges::none_of(homes, [](const auto& home) { return !home.second; });
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  if (std::ranges::all_of(found.suspects, [](const Suspect& suspect) {
        return suspect.edit.changes == Change::kOwnStream;
      })) {
    return {.headline = {"{} queue their work on the one default stream",
                         {count_text(thread_count(found), "thread")}},
            .evidence = {held_work(model, found.call().first_work)},
            .fix = "give each thread a stream, or compile with --default-stream per-thread",
            .check = "no thread may rely on the default stream to see another's results"};
  }
  const WorkId held = most_delayed(found, Reason::kBarrier);
  const bool belongs = found.assessment->needs(Guard::kEvent) && each_belongs_to_a_stream(found);
  std::string_view fix = "issue it on a stream of its own, made once with cudaStreamCreate";
  if (belongs) fix = "issue it on the stream whose data it uses";
  if (found.assessment->safety == Safety::kUnknown)
    fix = "issue it on the stream whose data it uses, or on one of its own if it shares none";
  const bool launches = found.call().kind == CallKind::kLaunch;
  return {
      .headline = {"{} on the default stream held back {}",
                   {launches ? count_text(found.calls, "launch", "launches")
                             : count_text(found.calls, "call"),
                    count_text(blocking_streams(model)[found.call().context], "other stream")}},
      .evidence = {held ? Fact(held_work(model, held))
                        : Remark{"{} went to the default stream, which waits for every blocking "
                                 "stream and holds them all back.",
                                 {call_fact(model, found.worst)}}},
      .fix = fix_text(found, Remedy::kLeaveDefaultStream, fix),
      .check = "nothing may rely on the default stream to order this work",
      .caveat =
          "cudaStreamNonBlocking on the others gains as much, but also ends their order with all "
          "else on the default stream",
      .guards = belongs ? std::vector{Guard::kEvent} : std::vector<Guard>()};
}

std::string_view lacks(const Model& model) {
  return model.trace().evidence.stream_flags ? ""
                                             : "the trace does not say which streams are blocking";
}

}  // namespace

extern const Cause kNullStreamUse{.name = "null-stream",
                                  .grouping = Grouping::kByLine,
                                  .recurrence = Recurrence::kIfRepeated,
                                  .find = find,
                                  .advise = advise,
                                  .lacks = lacks,
                                  .removes_order = true};

}  // namespace streamcheck

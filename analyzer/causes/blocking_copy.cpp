#include <algorithm>
#include <map>

#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

// A download belongs with the work that wrote its bytes, and an upload with the first to use them.
void put_on_streams_of_their_data(const Program& program, std::vector<Suspect>& suspects) {
  std::map<WorkId, WorkId> partners;
  for (const Hazard& hazard : program.hazards) {
    if (hazard.kind != Hazard::Kind::kResult ||
        program.trace->streams[program.op(hazard.earlier).stream].context !=
            program.trace->streams[program.op(hazard.later).stream].context)
      continue;
    if (program.op(hazard.later).direction == Direction::kDownload)
      partners.try_emplace(hazard.later, hazard.earlier);
    if (!program.op(hazard.earlier).shape) partners.try_emplace(hazard.earlier, hazard.later);
  }
  for (Suspect& suspect : suspects) {
    const auto partner = partners.find(program.calls[suspect.call].first_work);
    if (has(suspect.edit.changes, Change::kAsync) && partner != partners.end())
      suspect.edit = Edit::on_stream_of(program.work[partner->second].call, suspect.edit.changes);
  }
}

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  std::vector<Suspect> suspects = calls_before_last_work(model, [&](const HostCall& call) {
    if (call.stall != Reason::kBlockingCopy ||
        program.op(call.first_work).direction == Direction::kOnHost)
      return Change::kNone;
    // Pinning a few bytes is part of this fix. Pinning a buffer is a fix of its own.
    return is_readback(model, program.op(call.first_work)) ? Change::kAsync | Change::kPinned
                                                           : Change::kAsync;
  });
  // Where the host reads a result and uploads an answer, one sync has to stay between the two.
  for (Suspect& suspect : suspects) {
    const HostCall& call = program.calls[suspect.call];
    if (!has(suspect.edit.changes, Change::kPinned)) continue;
    const WorkId next =
        next_work(model, HostCallId(suspect.call.value + std::size_t{1}), call.thread);
    if (next && program.op(next).direction == Direction::kUpload &&
        program.op(next).stream == call.stream)
      suspect.edit = Change::kPinned;
  }
  put_on_streams_of_their_data(program, suspects);
  return suspects;
}

Advice advise(const Case& found) {
  const Operation& op = found.model.program.op(found.call().first_work);
  if (op.kind == OpKind::kMemset) {
    return {.headline = {"{} held the host for {}",
                         {count_text(found.calls, "blocking call"), duration_text(found.cost)}},
            .evidence = {held_thread(found.model, found.worst),
                         Remark{"cudaMemset waits when the memory is pinned or managed."}},
            .fix = "use cudaMemsetAsync on the stream that the data belongs to",
            .check = "sync before the host reads or writes the buffer"};
  }
  // A pageable source is read before the call returns, which keeps an upload safe.
  const bool pin = std::ranges::any_of(found.suspects, [&](const Suspect& suspect) {
    const Operation& copy =
        found.model.program.op(found.model.program.calls[suspect.call].first_work);
    return copy.host_memory == MemoryKind::kPageable && copy.direction == Direction::kDownload;
  });
  const bool unsure = found.assessment->safety == Safety::kUnknown &&
                      (pin || op.host_memory != MemoryKind::kPageable);
  return {
      .headline = {"{} held the host for {}",
                   {count_text(found.calls, "blocking copy", "blocking copies"),
                    duration_text(found.cost)}},
      .evidence = {held_thread(found.model, found.worst)},
      .fix = fmt::format("use cudaMemcpyAsync on the stream that the data belongs to{}{}",
                         pin ? ", and download to pinned memory" : "",
                         unsure ? "; sync that stream before the host reads or refills the buffer"
                                : "; sync once after the loop"),
      .check = "work on other streams must not need the copy"};
}

}  // namespace

extern const Cause kBlockingCopy{.name = "blocking-copy",
                                 .grouping = Grouping::kByFunction,
                                 .recurrence = Recurrence::kIfRepeated,
                                 .find = find,
                                 .advise = advise,
                                 .removes_order = true};

}  // namespace streamcheck

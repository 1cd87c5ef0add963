#include <algorithm>
#include <map>
#include <set>

#include "analyzer/causes/patterns.h"
#include "trace/cuda/cuda_api.h"

namespace streamcheck {
namespace {

// The host touched managed memory between this sync and its next call, so it needed the result.
bool precedes_managed_read(const Model& model, HostCallId sync, Ns next_call) {
  const std::vector<Migration>& all = model.program.migrations;
  const HostCall& call = model.program.calls[sync];
  for (auto one = std::ranges::lower_bound(all, call.end, {}, &Migration::start);
       one != all.end() && one->start < next_call; ++one) {
    if (one->direction == Direction::kDownload) return true;
  }
  return false;
}

// Device syncs that wait for another thread's work need only wait for their own. That other
// thread's sync, which waits for the same work, is their victim.
void narrow_wide_syncs(const Model& model, std::vector<Suspect>& suspects) {
  const Program& program = model.program;
  const auto awaited_thread = [&](const Suspect& suspect) {
    const WorkId work = model.observed.calls.get(suspect.call).work;
    return work ? program.calls[program.work[work].call].thread : ThreadId();
  };
  const auto is_own = [&](ThreadId a, ThreadId b) {
    return a == b || model.trace().threads[a].backward || model.trace().threads[b].backward;
  };
  Table<ThreadId, HostCallId> last_issue(model.trace().threads.size());
  std::map<HostCallId, HostCallId> own_work;
  std::set<LabelId> wide;
  std::set<ThreadId> victims;
  HostCallId at(0);
  for (const Suspect& suspect : suspects) {
    for (; at < suspect.call; ++at.value) {
      const HostCall& call = program.calls[at];
      if (call.thread && call.work_count > 0) last_issue[call.thread] = at;
    }
    const HostCall& call = program.calls[suspect.call];
    if (call.kind != CallKind::kDeviceSync || !last_issue[call.thread]) continue;
    own_work[suspect.call] = last_issue[call.thread];
    const ThreadId other = awaited_thread(suspect);
    // A thread that has issued nothing since its last sync is waiting for the others on purpose.
    if (!other || is_own(other, call.thread) || call.blocked() <= 0 ||
        last_issue[call.thread] != call.previous)
      continue;
    wide.insert(call.label);
    victims.insert(other);
  }
  std::erase_if(suspects, [&](const Suspect& suspect) {
    const HostCall& call = program.calls[suspect.shown()];
    return victims.contains(call.thread) && !wide.contains(call.label);
  });
  for (Suspect& suspect : suspects) {
    if (wide.contains(program.calls[suspect.call].label) && own_work.contains(suspect.call))
      suspect.edit = Edit::wait_only_for(own_work[suspect.call]);
  }
}

// The last result that the host reads, or may read, after each sync. With no addresses to go by,
// that is any download since the thread's last sync.
std::map<HostCallId, HostUse> results_read(const Model& model) {
  const Program& program = model.program;
  std::map<HostCallId, HostUse> results;
  for (const HostUse& use : program.host_uses) {
    if (use.writes || program.calls[use.after].stall != Reason::kSync) continue;
    HostUse& last = results.try_emplace(use.after, use).first->second;
    if (std::pair(use.binds(), use.work) > std::pair(last.binds(), last.work)) last = use;
  }
  Table<ThreadId, WorkId> downloads(model.trace().threads.size());
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    const Operation* op = program.sole_op(call);
    if (!call.thread) continue;
    if (op != nullptr && op->direction == Direction::kDownload &&
        call.kind == CallKind::kCopyAsync &&
        (!model.data.known || model.data.accesses.sight(call.first_work) == Sight::kHidden))
      downloads[call.thread] = call.first_work;
    if (call.sampled && call.awaited) downloads[call.thread] = call.awaited;
    if (call.stall == Reason::kSync && downloads[call.thread])
      results.try_emplace(id,
                          HostUse{.after = id, .work = std::exchange(downloads[call.thread], {})});
  }
  return results;
}

// A sync whose result the host reads cannot just go. It can wait for less; or the host can take a
// download later, or do without it. What a kernel writes to the host's memory has to be waited for.
void keep_results(const Model& model, std::vector<Suspect>& suspects) {
  const Program& program = model.program;
  const std::map<HostCallId, HostUse> results = results_read(model);
  std::set<HostCallId> stay;
  for (Suspect& suspect : suspects) {
    const auto result = results.find(suspect.call);
    if (result == results.end() || has(suspect.edit.changes, Change::kWaitsForOneCall)) continue;
    const HostUse& use = result->second;
    const Work& read = program.work[use.work];
    const WorkId awaited = model.observed.calls.get(suspect.call).work;
    if (use.binds() && awaited && program.work[awaited].call != read.call &&
        program.work[awaited].end - read.end > model.calibration().slow_call) {
      suspect.edit = Edit::wait_only_for(read.call);
    } else if (use.binds() && (program.op(use.work).shape || program.op(use.work).graph_node)) {
      stay.insert(suspect.call);
    } else {
      suspect.edit = suspect.edit.changes | Change::kReadLater;
      const auto copy = std::ranges::lower_bound(suspects, read.call, {}, &Suspect::call);
      if (use.binds() && copy->part_of == suspect.call) copy->edit = Change::kRemoved;
    }
  }
  std::erase_if(suspects, [&](const Suspect& one) { return stay.contains(one.shown()); });
}

// The calls with which the framework's threads fetch the value go along with the wait for it.
void add_fetching(const Model& model, HostCallId wait, std::vector<Suspect>& suspects) {
  const Program& program = model.program;
  for (HostCallId id(wait.value + std::size_t{1});
       id.value < program.calls.size() && program.calls[id].start < program.calls[wait].end;
       ++id.value) {
    const ThreadId thread = program.calls[id].thread;
    if (thread && model.trace().threads[thread].serves == program.calls[wait].thread)
      suspects.push_back({id, Change::kRemoved | Change::kNoGap, 0, wait});
  }
}

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  Table<ThreadId, bool> issues_work(model.trace().threads.size());
  std::map<HostCallId, Ns> next_calls;
  for (const HostCall& call : program.calls) {
    if (call.thread && call.work_count > 0) issues_work[call.thread] = true;
    if (!program.migrations.empty() && call.previous) next_calls[call.previous] = call.start;
  }
  std::vector<Suspect> suspects;
  for (Suspect sync : calls_before_last_work(model, [&](const HostCall& call) {
         if (call.stall != Reason::kSync || !issues_work[call.thread]) return Change::kNone;
         return call.sparse_polls ? Change::kRemoved | Change::kKeepsItsTime : Change::kRemoved;
       })) {
    if (const auto next = next_calls.find(sync.call);
        next != next_calls.end() && precedes_managed_read(model, sync.call, next->second))
      continue;
    if (const HostCallId id = copy_completed_by(model, program.calls[sync.call])) {
      const HostCall& copy = program.calls[id];
      const Operation& op = program.op(copy.first_work);
      if (op.direction == Direction::kUpload && !is_scalar_upload(model, op))
        continue;  // pageable-memory's fix removes it
      if (is_readback(model, op)) {
        sync.cost += copy.end - copy.start;
        suspects.push_back({id, Change::kPinned, 0, sync.call});
      }
    }
    suspects.push_back(sync);
    if (program.calls[sync.call].sampled) add_fetching(model, sync.call, suspects);
  }
  std::ranges::sort(suspects, {}, &Suspect::call);
  narrow_wide_syncs(model, suspects);
  keep_results(model, suspects);
  return suspects;
}

HostCallId last_issue(const Program& program, const HostCall& sync) {
  HostCallId id = sync.previous;
  while (id && program.calls[id].work_count == 0) id = program.calls[id].previous;
  return id;
}

Advice advise_narrowing(const Case& found) {
  const Model& model = found.model;
  const HostCall& needed = model.program.calls[found.edit().target];
  if (found.edit().target != last_issue(model.program, found.call())) {
    return {.headline = {"{} for more than the result that the host reads",
                         {count_text(found.calls, "sync waited", "syncs waited")}},
            .evidence = {held_thread(model, found.worst),
                         Remark{"The host then reads only what {} wrote.",
                                {work_fact(model, WorkId(needed.first_work.value +
                                                         needed.work_count - 1))}}},
            .fix =
                "record an event right after that, and wait for this event only, with "
                "cudaEventSynchronize",
            .check = "neither the host nor another stream may need the later work's result"};
  }
  return {.headline = {"{} also waited for another thread's work",
                       {count_text(found.calls, "device sync")}},
          .evidence = {held_thread(found.model, found.worst)},
          .fix = "wait only for this thread's stream, with cudaStreamSynchronize",
          .check = "this thread must not need the other one's results"};
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  if (has(found.edit().changes, Change::kWaitsForOneCall)) return advise_narrowing(found);
  const HostCallId copy = copy_completed_by(model, found.call());
  // With pageable memory it is the copy that does the waiting.
  const bool copy_waited = copy && model.program.calls[copy].blocked() > found.call().blocked();
  Advice advice{
      .evidence = {held_thread(model, copy_waited ? copy : found.worst)},
      .check =
          "neither the host nor another stream may need that work's result before the next sync"};
  const char* what = is_query(found.call().kind) ? "polling loop" : "sync";
  const bool reads = has(found.edit().changes, Change::kReadLater);
  const Safety safety = found.assessment->safety;
  if (reads) advice.guards = {Guard::kHostWait};
  if (reads && !model.data.known)
    advice.doubt = {
        "the trace has no addresses, and a sync that follows a download is presumed needed"};
  if (found.call().sampled) {
    advice.doubt = {
        "the framework keeps the GPU's work in order, but what the host does with the value is not "
        "seen"};
    advice.check = "the loop must not need the value to decide what it does next";
  }
  if (!reads)
    advice.caveat = "if the sync serves a timer, time with events, and read those after the loop";
  if (copy && is_scalar_upload(model, model.program.op(model.program.calls[copy].first_work))) {
    what = "tiny synchronous upload";
    advice.fix = fix_text(found, Remedy::kKeepScalarOnDevice,
                          "pass the value as an argument of the kernel, or drop the sync: an "
                          "upload this small has read its source when the call returns");
  } else if (!reads) {
    advice.fix =
        fix_text(found, Remedy::kDropSync,
                 safety != Safety::kUnknown
                     ? "drop the sync, and keep one after the loop"
                     : "drop the sync, or move it to where the host needs the result; order "
                       "streams with cudaStreamWaitEvent");
  } else {
    if (copy) what = "readback";
    advice.fix = fix_text(
        found, Remedy::kDropSync,
        fmt::format(
            "{}if the next launch depends on the result, let a kernel decide from it on the "
            "GPU. If not, read it every Nth step, or a step later: download to two pinned "
            "buffers in turn, and wait for an event recorded after the earlier download",
            safety == Safety::kNeeded ? "the sync cannot just go: " : ""));
  }
  advice.headline = {"{} kept the host from issuing more work", {count_text(found.calls, what)}};
  if (found.call().sparse_polls) {
    advice.upper_bound = true;
    advice.evidence.emplace_back(
        Remark{"Its queries were far apart. Any work that the host did between them remains."});
  }
  return advice;
}

std::string_view lacks(const Model& model) {
  return model.trace().evidence.polling
             ? ""
             : "polling loops are not in the trace, and would look like host-work";
}

}  // namespace

extern const Cause kHostSync{.name = "host-sync",
                             .grouping = Grouping::kByLine,
                             .recurrence = Recurrence::kIfRepeated,
                             .find = find,
                             .advise = advise,
                             .lacks = lacks,
                             .gives_way_to = "host-lock",
                             .removes_order = true};

}  // namespace streamcheck

#include "analyzer/job/ending.h"

#include <map>

#include "analyzer/blame/host_activity.h"
#include "trace/cuda/cuda_api.h"

namespace streamcheck {
namespace {

Ending::Place place_of(const Trace& trace, ProcessId process, NameId name, SiteId site) {
  return {trace.processes[process].pid, trace.processes[process].rank,
          name ? trace.names[name] : "", site ? std::optional(trace.sites[site]) : std::nullopt};
}

Ending::Position position_of(const Trace& trace, ProcessId process, const Ending& ending) {
  const Call* last = nullptr;
  for (const Call& call : trace.calls) {
    if (call.kind == CallKind::kLaunch && trace.threads[call.thread].process == process)
      last = &call;
  }
  Ending::Position position{
      place_of(trace, process, {}, last != nullptr ? trace.site_of(*last) : SiteId())};
  position.exited =
      !trace.processes[process].truncated && trace.processes[process].setting(kCaptureEnd).empty();
  if (last == nullptr) return position;
  const Thread& launcher = trace.threads[last->thread];
  const ThreadId thread = launcher.serves ? launcher.serves : last->thread;
  for (const Ending::StuckCall& call : ending.calls) {
    if (call.pid == position.pid && call.thread == trace.threads[thread].number)
      return {call, HostState::kCuda};
  }
  if (trace.profile.samples.empty()) return position;
  for (const Sample& sample : trace.profile.samples[thread] | std::views::reverse) {
    if (sample.end < last->start) break;
    if (const SiteId line = line_of(trace.profile, sample)) {
      position.site = trace.sites[line];
      position.state = sample.state;
      break;
    }
  }
  return position;
}

void add_progress(const Trace& trace, Ending& ending) {
  std::map<std::pair<ProcessId, MaybeInt>, const Collective*> furthest;
  for (const ProcessId id : trace.processes.ids()) {
    for (const auto& [communicator, own] : trace.processes[id].communicators)
      furthest[{id, communicator}];
  }
  for (const Collective& one : trace.collectives) {
    const Collective*& known = furthest[{one.process, one.communicator}];
    if ((known == nullptr || !known->pending) && (one.pending || !is_point_to_point(one.kind)))
      known = &one;
  }
  ProcessId last;
  for (const auto& [key, known] : furthest) {
    const auto& [process, communicator] = key;
    const Collective one = known != nullptr ? *known : Collective();
    const auto& communicators = trace.processes[process].communicators;
    const auto own = communicators.find(communicator.value_or(0));
    ending.progress.push_back({place_of(trace, process, {}, one.site), communicator,
                               own != communicators.end() ? own->second : Communicator(), one.kind,
                               one.bytes, one.peer, one.sequence, one.pending});
    if (std::exchange(last, process) != process)
      ending.positions.push_back(position_of(trace, process, ending));
  }
}

Hang hang_in(const Ending& ending, const std::vector<const Ending::Progress*>& members,
             const Ending::Progress& stuck) {
  Hang hang{.entered = {&stuck}};
  const bool pair = is_point_to_point(stuck.kind);
  for (const Ending::Progress* other : members) {
    if (other == &stuck || (pair && other->own.rank != stuck.peer)) continue;
    const bool entered =
        pair ? other->pending && other->peer == stuck.own.rank && other->kind != stuck.kind
             : !is_point_to_point(other->kind) &&
                   (stuck.sequence ? other->sequence >= stuck.sequence : other->pending);
    if (entered) {
      hang.entered.push_back(other);
      if (other->sequence == stuck.sequence &&
          (other->bytes != stuck.bytes || (!pair && other->kind != stuck.kind)))
        hang.mismatch = other;
      continue;
    }
    const auto position = std::ranges::find_if(ending.positions, [&](const Ending::Position& one) {
      return one.pid == other->pid && one.rank == other->rank;
    });
    if (position != ending.positions.end()) hang.absent.push_back(&*position);
  }
  hang.untraced = std::max<Int>(
      0, (pair ? 2 : stuck.own.ranks) - std::ssize(hang.entered) - std::ssize(hang.absent));
  return hang;
}

}  // namespace

std::vector<Hang> find_hangs(const Ending& ending) {
  std::map<MaybeInt, std::vector<const Ending::Progress*>> communicators;
  for (const Ending::Progress& one : ending.progress)
    communicators[one.communicator].push_back(&one);
  std::vector<Hang> hangs;
  for (const auto& [communicator, members] : communicators) {
    const Ending::Progress* first = nullptr;
    for (const Ending::Progress* one : members) {
      if (!one->pending) continue;
      if (is_point_to_point(one->kind)) {
        hangs.push_back(hang_in(ending, members, *one));
      } else if (first == nullptr || one->sequence < first->sequence) {
        first = one;
      }
    }
    if (first != nullptr) hangs.push_back(hang_in(ending, members, *first));
  }
  // A rank that waits in one collective is absent from the next, so those with a free one come
  // first.
  std::ranges::stable_partition(hangs, [](const Hang& hang) {
    return std::ranges::any_of(hang.absent,
                               [](const auto* one) { return one->state != HostState::kCuda; });
  });
  return hangs;
}

void Ending::append(const Ending& other) {
  progress.insert(progress.end(), other.progress.begin(), other.progress.end());
  positions.insert(positions.end(), other.positions.begin(), other.positions.end());
  calls.insert(calls.end(), other.calls.begin(), other.calls.end());
  kernels.insert(kernels.end(), other.kernels.begin(), other.kernels.end());
  lost.insert(lost.end(), other.lost.begin(), other.lost.end());
}

Ending ending_of(const Trace& trace) {
  const auto place = [&](ProcessId process, NameId name, SiteId site) {
    return place_of(trace, process, name, site);
  };
  Ending ending;
  for (const OpenCall& call : trace.open_calls) {
    const Thread& thread = trace.threads[call.thread];
    Ending::StuckCall stuck{place(thread.process, call.name, call.site), thread.number,
                            call.length};
    stuck.name = stuck.site && !stuck.site->api.empty() ? stuck.site->api
                                                        : std::string(plain_api_name(stuck.name));
    ending.calls.push_back(std::move(stuck));
  }
  for (const Unrecorded& launches : trace.unrecorded) {
    (launches.finished ? ending.lost : ending.kernels)
        .push_back({place(launches.process, launches.kernel, launches.site), launches.count});
  }
  add_progress(trace, ending);
  return ending;
}

}  // namespace streamcheck

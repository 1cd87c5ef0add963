#include "trace/builder/sampled_waits.h"

#include <algorithm>
#include <map>
#include <vector>

namespace streamcheck {
namespace {

// From the end of the work, through a host function and the runtime's threads, to the user's.
constexpr Ns kLongestWakeUp = 500 * kMicrosecond;

// The first and the last look at a thread that sleeps in one line.
struct Sleep {
  ThreadId thread;
  Ns first = 0;
  Ns last = 0;
  Ns next_look = 0;
  SiteId line;
  const Library* framework = nullptr;
};

std::vector<Sleep> find_sleeps(const Trace& trace) {
  const Profile& profile = trace.profile;
  Table<FrameId, const Library*> frameworks;
  for (const FrameId id : profile.frames.ids()) {
    const SampledFrame& frame = profile.frames[id];
    const Library* own = profile.places[frame.place].library;
    const Library* outer = frame.caller && frame.line != id ? frameworks[frame.caller] : nullptr;
    frameworks.add(own != nullptr && own->waits_without_cuda ? own : outer);
  }
  std::vector<Sleep> sleeps;
  for (const ThreadId thread : trace.threads.ids()) {
    bool open = false;
    for (const Sample& sample : profile.samples[thread]) {
      if (open) sleeps.back().next_look = sample.start;
      const FrameId line = sample.frame ? profile.frames[sample.frame].line : FrameId();
      const bool waits =
          (sample.state == HostState::kLock || sample.state == HostState::kBlocked) && line &&
          frameworks[sample.frame] != nullptr &&
          profile.frames[sample.frame].chore == Chore::kOther;
      const SiteId site = waits ? profile.places[profile.frames[line].place].site : SiteId();
      if (waits && !(open && sleeps.back().line == site))
        sleeps.push_back({thread, sample.start, 0, 0, site, frameworks[sample.frame]});
      if (waits) sleeps.back().last = sleeps.back().next_look = sample.end;
      open = waits;
    }
  }
  return sleeps;
}

// Of the thread's process: the work whose end left the GPU idle when the thread woke, if any.
const Operation* awaited_by(const Trace& trace, const Sleep& sleep) {
  constexpr int kMostLookedAt = 64;
  const Operation* last = nullptr;
  auto op = std::ranges::upper_bound(trace.ops, sleep.next_look, {}, &Operation::start);
  for (int i = 0; i < kMostLookedAt && op != trace.ops.begin(); ++i) {
    --op;
    // What was issued after the last look may be the thread's next work.
    if (!op->call || trace.calls[op->call].start > sleep.last + kLongestWakeUp ||
        trace.process_of(op->stream) != trace.threads[sleep.thread].process)
      continue;
    if (last == nullptr || op->end > last->end) last = &*op;
  }
  const bool woke_it = last != nullptr && last->end > sleep.first &&
                       last->end > sleep.last - kLongestWakeUp && last->end < sleep.next_look;
  return woke_it ? last : nullptr;
}

void insert(Trace& trace, std::vector<Call> waits) {
  std::ranges::sort(waits, {}, [](const Call& call) { return std::pair(call.start, call.thread); });
  Table<CallId, Call> merged;
  merged.reserve(trace.calls.size() + waits.size());
  Table<CallId, CallId> moved;
  auto wait = waits.begin();
  for (const Call& call : trace.calls) {
    for (; wait != waits.end() && wait->start < call.start; ++wait) merged.add(*wait);
    moved.add(merged.add(call));
  }
  for (; wait != waits.end(); ++wait) merged.add(*wait);
  trace.calls = std::move(merged);
  for (Call& call : trace.calls) {
    if (call.record) call.record = moved[call.record];
  }
  for (Operation& op : trace.ops) {
    if (op.call) op.call = moved[op.call];
  }
}

}  // namespace

void add_sampled_waits(Trace& trace) {
  std::vector<Call> waits;
  std::map<SiteId, std::pair<StackId, NameId>> lines;
  for (const Sleep& sleep : find_sleeps(trace)) {
    const Operation* awaited = awaited_by(trace, sleep);
    if (awaited == nullptr) continue;
    // It begins once all that it waits for is issued, and lies between the thread's own calls.
    Call wait{.start = std::max(sleep.first, trace.calls[awaited->call].start + 1),
              .end = std::clamp((sleep.last + sleep.next_look) / 2, awaited->end + 1,
                                awaited->end + kLongestWakeUp),
              .thread = sleep.thread,
              .context = trace.streams[awaited->stream].context,
              .kind = CallKind::kEventSync,
              .sampled = true};
    for (auto call = std::ranges::lower_bound(trace.calls, sleep.first, {}, &Call::start);
         call != trace.calls.end() && call->start < wait.end; ++call) {
      if (call->thread == sleep.thread && call->start > awaited->end) wait.end = call->start;
      if (call->end < awaited->end) wait.start = std::max(wait.start, call->end);
    }
    if (wait.start >= awaited->end) continue;
    auto& [stack, name] = lines[sleep.line];
    if (!stack) {
      Site site = trace.sites[sleep.line];
      site.library = sleep.framework->name;
      site.framework = sleep.framework;
      stack = trace.stack_sites.add(trace.sites.add(site));
      name = trace.names.add("a wait in " + site.library);
    }
    std::tie(wait.stack, wait.name) = std::tie(stack, name);
    waits.push_back(wait);
  }
  if (!waits.empty()) insert(trace, std::move(waits));
}

}  // namespace streamcheck

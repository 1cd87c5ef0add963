#include "trace/builder/sampled_waits.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <vector>

namespace streamcheck {
namespace {

// From the end of the work, through a host function and the runtime's threads, to the user's.
constexpr Ns kLongestWakeUp = 500 * kMicrosecond;

// A thread sleeps in one line from about `first`, is seen so until `last`, and then no more.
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
        sleeps.push_back(
            {thread, sample.start - sample.weight / 2, 0, 0, site, frameworks[sample.frame]});
      if (waits) sleeps.back().last = sleeps.back().next_look = sample.end;
      open = waits;
    }
  }
  return sleeps;
}

// Empty unless the GPU ran dry just as the thread woke. JAX issues a result's download only once
// the result is there, so the sync is for the work before that, and lasts through the download.
std::optional<Call> sync_for(const Trace& trace, const Sleep& sleep) {
  constexpr int kMostLookedAt = 64;
  Ns dry = std::numeric_limits<Ns>::min();
  const Operation* awaited = nullptr;
  auto op = std::ranges::upper_bound(trace.ops, sleep.next_look, {}, &Operation::start);
  for (int i = 0; i < kMostLookedAt && op != trace.ops.begin(); ++i) {
    --op;
    if (!op->call || trace.process_of(op->stream) != trace.threads[sleep.thread].process) continue;
    // What else was issued after the last look may be the thread's next work.
    const bool brings_result =
        op->direction == Direction::kDownload && trace.calls[op->call].start > sleep.first;
    if (!brings_result && trace.calls[op->call].start > sleep.last) continue;
    dry = std::max(dry, op->end);
    if (!brings_result && (awaited == nullptr || op->end > awaited->end)) awaited = &*op;
  }
  if (awaited == nullptr || awaited->end <= sleep.first || dry <= sleep.last - kLongestWakeUp ||
      awaited->end >= sleep.next_look)
    return std::nullopt;
  Call sync{.start = std::max(sleep.first, trace.calls[awaited->call].start + 1),
            .end = std::clamp((sleep.last + sleep.next_look) / 2, dry + 1, dry + kLongestWakeUp),
            .thread = sleep.thread,
            .context = trace.streams[awaited->stream].context,
            .kind = CallKind::kEventSync,
            .sampled = true};
  // It lies between the thread's own calls, and ends after those that woke it.
  for (auto call = std::ranges::lower_bound(trace.calls, sleep.first, {}, &Call::start);
       call != trace.calls.end() && call->start < dry + kLongestWakeUp; ++call) {
    if (call->thread != sleep.thread) {
      if (call->start < sleep.next_look && trace.threads[call->thread].serves == sleep.thread)
        sync.end = std::max(sync.end, std::min(call->end, sleep.next_look));
    } else if (call->start < awaited->end) {
      sync.start = std::max(sync.start, call->end);
    } else {
      sync.end = std::min(sync.end, call->start);
      break;
    }
  }
  return sync.start < awaited->end ? std::optional(sync) : std::nullopt;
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
    std::optional<Call> wait = sync_for(trace, sleep);
    if (!wait) continue;
    auto& [stack, name] = lines[sleep.line];
    if (!stack) {
      Site site = trace.sites[sleep.line];
      site.library = sleep.framework->name;
      site.framework = sleep.framework;
      stack = trace.stack_sites.add(trace.sites.add(site));
      name = trace.names.add(site.library + "'s wait");
    }
    std::tie(wait->stack, wait->name) = std::tie(stack, name);
    waits.push_back(*wait);
  }
  if (!waits.empty()) insert(trace, std::move(waits));
}

}  // namespace streamcheck

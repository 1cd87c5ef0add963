#include "analyzer/causes/queries.h"

#include <algorithm>
#include <set>

namespace streamcheck {
namespace {

// A framework takes tens of microseconds for each operator; a launch from C++ takes a few.
constexpr Ns kFrameworkDispatch = 150 * kMicrosecond;
constexpr Ns kDirectDispatch = 25 * kMicrosecond;
constexpr Int kReadbackBytes = Int{16} << 10;

class StreamSharing {
 public:
  void add(const Program& program, StepId id) {
    const Step& step = program.steps[id];
    const StepId last_step = std::exchange(last_step_, id);
    const bool known = !threads_.insert(step.thread).second;
    const ThreadId before = std::exchange(last_, step.thread);
    if (!known || before == step.thread) return;
    // Back on the stream after another thread: because it waited for that thread, or by chance?
    ++returns_;
    for (StepId at = id; at && at > last_step; at = program.steps[at].previous) {
      if (!program.steps[at].handed_off) continue;
      directors_.insert(step.thread);
      return;
    }
    ++chance_returns_;
  }

  // Whether this thread's work is independent of the others'.
  bool independent(ThreadId thread) const {
    constexpr Int kFewest = 3;
    if (chance_returns_ >= std::max(kFewest, returns_ / 2)) return true;
    return threads_.size() >= directors_.size() + 2 && !directors_.contains(thread);
  }

 private:
  std::set<ThreadId> threads_;
  std::set<ThreadId> directors_;  // those that wait for the others and then go on
  ThreadId last_;
  StepId last_step_;
  Int returns_ = 0;
  Int chance_returns_ = 0;
};

}  // namespace

std::vector<Suspect> acquiring_and_releasing(const Model& model, CallKind acquire,
                                             CallKind release) {
  return calls_before_last_work(model, [&](const Step& step) {
    const bool own_fault = step.stall != Reason::kOtherThread;
    return own_fault && (step.kind == acquire || step.kind == release) ? Edit::kRemoved
                                                                       : Edit::kNone;
  });
}

std::vector<Suspect> stalled_calls(const Model& model, Reason stall, Edit edits) {
  std::vector<Suspect> suspects;
  for (const StepId id : model.program.steps.ids()) {
    const Step& step = model.program.steps[id];
    if (step.stall == stall) suspects.push_back({id, edits, step.end - step.start});
  }
  return suspects;
}

const Site* site_of(const Model& model, const Step& step) {
  const SiteId site = model.program.label(step).site;
  return site ? &model.trace().sites[site] : nullptr;
}

Framework framework_of(const Model& model, const Step& step) {
  const Site* site = site_of(model, step);
  return site != nullptr ? site->framework : Framework::kNone;
}

Ns idle_time(const Model& model, const Step& step, Ns from, Ns to) {
  const DeviceId device = step.context ? model.trace().contexts[step.context].device : DeviceId();
  return device ? to - from - model.busy[device].within(from, to) : 0;
}

Ns dispatch_limit(const Model& model, const Step& step) {
  const Site* site = site_of(model, step);
  return site != nullptr && site->library.empty() && !site->python ? kDirectDispatch
                                                                   : kFrameworkDispatch;
}

bool is_readback(const Operation& copy) {
  return copy.direction == Direction::kDownload && copy.bytes <= kReadbackBytes;
}

StepId copy_completed_by(const Model& model, const Step& sync) {
  if (sync.kind != CallKind::kStreamSync || !sync.previous) return {};
  const Step& before = model.program.steps[sync.previous];
  const Operation* copy = model.program.sole_op(before);
  if (copy == nullptr || before.kind != CallKind::kCopyAsync || before.stream != sync.stream ||
      sync.gap > kDirectDispatch) {
    return {};
  }
  const Site* a = site_of(model, before);
  const Site* b = site_of(model, sync);
  const bool one_line = a == nullptr || b == nullptr ||
                        (a->file == b->file && a->line == b->line && !a->library.empty());
  const bool pageable = copy->host_memory == MemoryKind::kPageable;
  return is_readback(*copy) || (pageable && one_line) ? sync.previous : StepId();
}

std::vector<Suspect> threads_sharing_a_stream(const Model& model, bool legacy) {
  const Program& program = model.program;
  const auto eligible = [&](const Step& step) {
    return step.call && step.stream &&
           (model.trace().streams[step.stream].kind == StreamKind::kLegacy) == legacy;
  };
  Table<StreamId, StreamSharing> sharing(model.trace().streams.size());
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    if (eligible(step) && step.work_count > 0) sharing[step.stream].add(program, id);
  }
  std::vector<Suspect> suspects;
  Table<ThreadId, StepId> last_work(model.trace().threads.size());
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    if (!eligible(step) || !sharing[step.stream].independent(step.thread)) continue;
    if (step.work_count > 0) {
      last_work[step.thread] = id;
      suspects.push_back({id, Edit::kOwnStream, program.work[step.first_work].start - step.start});
    } else if (last_work[step.thread]) {
      suspects.push_back({id, Edit::kOwnStream, 0, last_work[step.thread]});
    }
  }
  return suspects;
}

Int thread_count(const Case& found) {
  std::set<ThreadId> threads;
  for (const Suspect& suspect : found.suspects)
    threads.insert(found.model.program.steps[suspect.step].thread);
  return std::ssize(threads);
}

}  // namespace streamcheck

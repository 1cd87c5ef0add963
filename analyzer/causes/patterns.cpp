#include "analyzer/causes/patterns.h"

#include <algorithm>
#include <set>

namespace streamcheck {
namespace {

class StreamSharing {
 public:
  void add(const Program& program, HostCallId id) {
    const HostCall& call = program.calls[id];
    const HostCallId last_call = std::exchange(last_call_, id);
    const bool known = !threads_.insert(call.thread).second;
    const ThreadId before = std::exchange(last_, call.thread);
    if (!known || before == call.thread) return;
    // Back on the stream after another thread: because it waited for that thread, or by chance?
    ++returns_;
    for (HostCallId at = id; at && at > last_call; at = program.calls[at].previous) {
      if (!program.calls[at].handed_off) continue;
      directors_.insert(call.thread);
      return;
    }
    ++chance_returns_;
  }

  // Whether this thread's work is independent of the others'.
  bool independent(ThreadId thread, const Calibration& calibration) const {
    if (chance_returns_ >= std::max(calibration.chance_stream_returns, returns_ / 2)) return true;
    return threads_.size() >= directors_.size() + 2 && !directors_.contains(thread);
  }

 private:
  std::set<ThreadId> threads_;
  std::set<ThreadId> directors_;  // those that wait for the others and then go on
  ThreadId last_;
  HostCallId last_call_;
  Int returns_ = 0;
  Int chance_returns_ = 0;
};

// A backward pass and a collective use the streams of the thread that asked for them.
Table<ThreadId, bool> tied_threads(const Model& model) {
  const Program& program = model.program;
  Table<ThreadId, bool> helpers;
  for (const Thread& thread : model.trace().threads) helpers.add(thread.backward);
  for (const Work& work : program.work) {
    const ShapeId shape = model.trace().ops[work.op].shape;
    const ThreadId thread = program.calls[work.call].thread;
    if (thread && shape && model.trace().shapes[shape].communication) helpers[thread] = true;
  }
  Table<ThreadId, bool> tied = helpers;
  for (const auto& [later, earlier] : program.handoffs) {
    const ThreadId a = program.calls[later].thread;
    const ThreadId b = program.calls[earlier].thread;
    if (a && b && (helpers[a] || helpers[b])) tied[a] = tied[b] = true;
  }
  return tied;
}

}  // namespace

bool serves_handle(const Model& model, const HostCall& call) {
  const Site* site = site_of(model, call);
  return site != nullptr && site->idiom == Idiom::kHandle;
}

std::vector<Suspect> acquiring_and_releasing(const Model& model, CallKind acquire,
                                             CallKind release) {
  return calls_before_last_work(model, [&](const HostCall& call) {
    const bool own_fault = call.stall != Reason::kOtherThread;
    return own_fault && (call.kind == acquire || call.kind == release) ? Change::kRemoved
                                                                       : Change::kNone;
  });
}

std::vector<Suspect> stalled_calls(const Model& model, Reason stall, Change changes) {
  std::vector<Suspect> suspects;
  for (const HostCallId id : model.program.calls.ids()) {
    const HostCall& call = model.program.calls[id];
    if (call.stall == stall) suspects.push_back({id, changes, call.end - call.start});
  }
  return suspects;
}

std::string fix_text(const Case& found, Remedy remedy, std::string_view in_cuda_terms) {
  const Site* site = site_of(found.model, found.call());
  const std::string_view own = site != nullptr ? fix_in_own_terms(*site, remedy) : "";
  return std::string(own.empty() ? in_cuda_terms : own);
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
                 model.program.calls[work.call].issued());
    // Of the legacy stream's own work and the work that it holds back, the second tells more.
    const bool is_victim = reason != Reason::kBarrier || last.via != work.call;
    const Ns delay = (last.met - could_start) / (is_victim ? 1 : 2);
    // The earliest of several that are alike is the easiest to find on a timeline.
    if (last.reason == reason && delay > longest + longest / 2 &&
        std::ranges::binary_search(found.suspects, last.via, {}, &Suspect::call)) {
      worst = id;
      longest = delay;
    }
  }
  return worst;
}

std::vector<HostShare> host_of(const Case& found) {
  // A long run's suspects are alike, and few calls lie between one and the next work.
  constexpr std::size_t kMostSuspects = 100'000;
  constexpr std::uint32_t kMostCalls = 64;
  const Program& program = found.model.program;
  Activity activity(found.model);
  Table<ThreadId, std::uint32_t> reached(program.trace->threads.size());
  for (const Suspect& suspect :
       found.suspects.last(std::min(found.suspects.size(), kMostSuspects))) {
    const HostCall& own = program.calls[suspect.call];
    if (!own.thread || !found.counts(suspect)) continue;
    const std::size_t end =
        std::min<std::size_t>(suspect.call.value + kMostCalls, program.calls.size());
    for (HostCallId id(std::max(suspect.call.value, reached[own.thread])); id.value < end;
         ++id.value) {
      if (program.calls[id].thread != own.thread) continue;
      activity.add_idle(id);
      reached[own.thread] = id.value + 1;
      if (program.calls[id].work_count > 0 && program.calls[id].wait == Wait::kNothing) break;
    }
  }
  return activity.shares();
}

std::string line_name(const Site& site) {
  if (site.file.empty()) return site.function.empty() ? site.module : "`" + site.function + "`";
  return fmt::format("{}:{}", site.file.substr(site.file.rfind('/') + 1), site.line);
}

Table<ThreadId, HostCallId> last_issues(const Program& program) {
  Table<ThreadId, HostCallId> last(program.trace->threads.size());
  for (const Work& work : program.work) {
    if (const ThreadId thread = program.calls[work.call].thread) last[thread] = work.call;
  }
  return last;
}

Ns dispatch_limit(const Model& model, const HostCall& call) {
  const Site* site = site_of(model, call);
  return site != nullptr && site->library.empty() && !site->python
             ? model.calibration().direct_dispatch
             : model.calibration().framework_dispatch;
}

bool is_readback(const Model& model, const Operation& copy) {
  return copy.direction == Direction::kDownload && copy.bytes <= model.calibration().readback_bytes;
}

bool is_scalar_upload(const Model& model, const Operation& copy) {
  return copy.direction == Direction::kUpload && copy.bytes <= model.calibration().scalar_bytes;
}

const Repeat* repeat_of(const Model& model, WorkId upload) {
  const auto found = std::ranges::lower_bound(model.data.repeats, upload, {}, &Repeat::upload);
  return found != model.data.repeats.end() && found->upload == upload ? &*found : nullptr;
}

std::vector<HostCallId> graph_building_calls(const Model& model) {
  struct Builder {
    bool capturing = false;
    bool has_new_graph = false;
  };
  const Program& program = model.program;
  Table<ThreadId, Builder> builders(model.trace().threads.size());
  std::vector<HostCallId> calls;
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    if (!call.label) continue;
    Builder& builder = builders[call.thread];
    const auto named = [&](std::string_view word) {
      return call.kind == CallKind::kOther &&
             program.api_name(call).find(word) != std::string::npos;
    };
    if (call.kind == CallKind::kBeginCapture) builder = {.capturing = true, .has_new_graph = true};
    const bool builds = builder.capturing
                            ? call.work_count == 0
                            : named("GraphExecUpdate") || named("GraphDestroy") ||
                                  named("GraphExecDestroy") ||
                                  (builder.has_new_graph && named("GraphInstantiate"));
    if (builds) calls.push_back(id);
    if (call.kind == CallKind::kEndCapture) builder.capturing = false;
    if (call.kind == CallKind::kGraphLaunch) builder.has_new_graph = false;
  }
  return calls;
}

HostCallId copy_completed_by(const Model& model, const HostCall& sync) {
  const Program& program = model.program;
  if (sync.kind != CallKind::kStreamSync || sync.gap > model.calibration().direct_dispatch)
    return {};
  HostCallId id = sync.previous;
  // cuBLAS records an event between the two.
  if (id && program.calls[id].kind == CallKind::kEventRecord) id = program.calls[id].previous;
  if (!id) return {};
  const HostCall& before = program.calls[id];
  const Operation* copy = program.sole_op(before);
  if (copy == nullptr || before.kind != CallKind::kCopyAsync || before.stream != sync.stream)
    return {};
  const Site* a = site_of(model, before);
  const Site* b = site_of(model, sync);
  const bool one_line = a == nullptr || b == nullptr ||
                        (a->file == b->file && a->line == b->line && !a->library.empty());
  const bool pageable = copy->host_memory == MemoryKind::kPageable;
  return is_readback(model, *copy) || (pageable && one_line) ? id : HostCallId();
}

std::vector<Suspect> threads_sharing_a_stream(const Model& model, bool legacy) {
  const Program& program = model.program;
  const Table<ThreadId, bool> tied = tied_threads(model);
  const auto eligible = [&](const HostCall& call) {
    return call.label && call.stream && !tied[call.thread] &&
           (model.trace().streams[call.stream].kind == StreamKind::kLegacy) == legacy;
  };
  Table<StreamId, StreamSharing> sharing(model.trace().streams.size());
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    if (eligible(call) && call.work_count > 0) sharing[call.stream].add(program, id);
  }
  std::vector<Suspect> suspects;
  Table<ThreadId, HostCallId> last_work(model.trace().threads.size());
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    if (!eligible(call) || !sharing[call.stream].independent(call.thread, model.calibration()))
      continue;
    if (call.work_count > 0) {
      last_work[call.thread] = id;
      suspects.push_back(
          {id, Change::kOwnStream, program.work[call.first_work].start - call.start});
    } else if (last_work[call.thread]) {
      suspects.push_back({id, Change::kOwnStream, 0, last_work[call.thread]});
    }
  }
  return suspects;
}

Int thread_count(const Case& found) {
  std::set<ThreadId> threads;
  for (const Suspect& suspect : found.suspects)
    threads.insert(found.model.program.calls[suspect.call].thread);
  return std::ssize(threads);
}

}  // namespace streamcheck

#include "analyzer/chain.h"

#include <algorithm>

#include "analyzer/causes/phrases.h"

namespace streamcheck {

std::string_view reason_text(Reason reason) {
  using enum Reason;
  switch (reason) {
    case kHostTime: return "the host was doing other things";
    case kCallCost: return "the host was busy in CUDA calls";
    case kRecorder: return "the recorder held the host up";
    case kSync: return "the host was waiting in a sync";
    case kBlockingCopy: return "the host was waiting in a blocking copy";
    case kPageable: return "the host was waiting in a copy of pageable memory";
    case kFree: return "the host was in a free, which waits for the whole device";
    case kStackGrowth: return "the driver was growing the local memory pool";
    case kQueueFull: return "the launch queue was full";
    case kLaunchBlocking: return "each launch waits for its kernel";
    case kOtherThread: return "its thread was waiting for another thread";
    case kStreamOrder: return "its stream was still busy";
    case kBarrier: return "the default stream and blocking streams take turns";
    case kEventWait: return "its stream was told to wait for an event";
    case kGraphEdge: return "it depends on another node of its graph";
    case kInferredOrder: return "it seems to depend on another stream";
    case kConnection: return "its stream shares a hardware connection with another";
    case kLazyLoad: return "code was being loaded at its first use";
    case kCallback: return "its stream was running a host function";
    case kGpuFull: return "the GPU was full";
    case kCopyEngine: return "the copy engine was busy";
    case kSharedGpu: return "another process or context had the GPU";
    case kUnexplained: return "of something that the trace does not show";
    default: return "it had only just been issued";
  }
}

std::vector<ChainLink> chain_of(const Blame& blame, WorkId id) {
  constexpr std::size_t kLongest = 5;
  std::vector<ChainLink> chain;
  while (id && chain.size() < kLongest) {
    const Slice wait = chain.emplace_back(ChainLink{id, blame.main_slice(id)}).wait;
    // One's own stream is where any chain goes on for ever.
    id = wait.reason == Reason::kStreamOrder || wait.work == id ? WorkId() : wait.work;
  }
  return chain;
}

WorkId victim_of(const Model& model, const Blame& blame, const Finding& finding) {
  constexpr std::size_t kLookedAt = 16;
  const Step& step = model.program.steps[finding.worst];
  const std::size_t own_end = step.first_work.value + step.work_count;
  for (std::size_t i = own_end; i < std::min(own_end + kLookedAt, model.program.work.size()); ++i) {
    if (blame.main_slice(WorkId(i)).step == finding.worst) return WorkId(i);
  }
  const WorkId next = next_work(model, finding.worst, step.thread);
  return next ? next : WorkId(model.program.work.size() - 1);
}

std::optional<std::vector<Tie>> ties_between(const Model& model, WorkId earlier, WorkId later) {
  const Program& program = model.program;
  const Edits unedited(program.steps.size());
  Graph graph(program, unedited, Estimate::kLow);
  const auto step_of = [&](NodeId id) {
    const Node node = graph[id];
    return node.kind == NodeKind::kWork ? program.work[node.work()].step : node.step();
  };
  const auto is_work = [&](NodeId id, WorkId work) {
    return graph[id].kind == NodeKind::kWork && graph[id].work() == work;
  };
  // Edges lead upwards, so one pass finds all that follows from `earlier`.
  Table<NodeId, Edge> reached_by;
  NodeId goal;
  const auto visit = [&](NodeId id, std::span<const Edge> inputs) {
    reached_by.add({});
    for (const Edge& edge : inputs) {
      if (reached_by[edge.from].from || (is_work(edge.from, earlier) && !edge.from_start))
        reached_by[id] = edge;
    }
    if (is_work(id, later)) goal = id;
  };
  while (!goal && graph.grow(visit)) {
  }
  if (!goal || !reached_by[goal].from) return std::nullopt;

  std::vector<Tie> ties;
  for (NodeId at = goal; reached_by[at].from; at = reached_by[at].from) {
    const Reason reason = reached_by[at].reason;
    if (reason == Reason::kNone || reason == Reason::kHostTime || reason == Reason::kIssue ||
        reason == Reason::kStreamOrder)
      continue;
    StepId step = step_of(at);
    // Of a barrier's two ends, the one on the legacy stream is at fault.
    if (reason == Reason::kBarrier &&
        program.trace->streams[program.steps[step].stream].kind != StreamKind::kLegacy)
      step = step_of(reached_by[at].from);
    if (ties.empty() || ties.back().step != step) ties.push_back({reason, step});
  }
  std::ranges::reverse(ties);
  return ties;
}

}  // namespace streamcheck

#include "analyzer/replay/costs.h"

#include <algorithm>

namespace streamcheck {
namespace {

// What launching a graph costs the host for each of its nodes.
constexpr Ns kGraphNodeCost = kMicrosecond;
// What a pinned copy takes besides moving its bytes.
constexpr Ns kCopyStartUp = 2 * kMicrosecond;

}  // namespace

Ns Costs::length(const Node& node) const {
  switch (node.kind) {
    case NodeKind::kCall: return head(node.step());
    case NodeKind::kReturn: return tail(node.step());
    case NodeKind::kWork: return work_length(node.work());
    case NodeKind::kCallback: {
      const auto callback = program_.callbacks.find(node.step());
      return callback != program_.callbacks.end() ? callback->second.length : 0;
    }
    default: return 0;
  }
}

Ns Costs::lag(const Node& from, Reason reason, const Node& to) const {
  if (to.kind == NodeKind::kCall) return reason == Reason::kHostTime ? gap(to.step()) : 0;
  if (to.kind != NodeKind::kWork) return 0;
  const StepId step = program_.work[to.work()].step;
  if (reason == Reason::kIssue) {
    if (!has_issue_latency(program_.steps[step]) && !wait_changed(step)) return 0;
  } else if (has(edits_[step], Edit::kInGraph)) {
    return Latencies::kInGraph;
  }
  // Work can start before its call returns, but not before the call is made.
  return std::max(model_.latencies.typical(GapKind(program_, reason, from, to.work())),
                  reason == Reason::kIssue ? -length(from) : 0);
}

Ns Costs::gap(StepId id) const {
  const Overheads overheads = program_.overheads(id);
  return (has(edits_[id], Edit::kNoGap) ? 0 : program_.steps[id].gap) +
         (options_.without_recorder ? 0 : overheads.recorder) +
         (has(edits_[id], Edit::kPreloaded) ? 0 : overheads.loading);
}

Ns Costs::head(StepId id) const {
  const Step& step = program_.steps[id];
  const Edit edits = edits_[id];
  if (has(edits, Edit::kRemoved)) return 0;
  if (has(edits, Edit::kInGraph)) return step.work_count > 0 ? kGraphNodeCost : 0;
  const Ns typical =
      model_.typical.of(step.kind == CallKind::kCopy ? CallKind::kCopyAsync : step.kind);
  Ns cost = step.head;
  if (wait_changed(id)) cost = typical;
  if (has(edits, Edit::kTypicalCost | Edit::kPinned)) cost = std::min(cost, typical);
  if (options_.without_recorder && step.work_count > 0) {
    cost -= std::min(cost / 2, model_.trace().evidence.cost_per_launch);
  }
  return cost;
}

Ns Costs::tail(StepId id) const {
  const Step& step = program_.steps[id];
  if (has(edits_[id], Edit::kRemoved | Edit::kInGraph)) return 0;
  const bool typical = has(edits_[id], Edit::kTypicalCost | Edit::kPinned);
  return typical ? std::min(step.tail, model_.typical.of(CallKind::kStreamSync)) : step.tail;
}

Ns Costs::work_length(WorkId id) const {
  const auto estimate = static_cast<std::size_t>(options_.estimate);
  const Ns alone =
      model_.alone[estimate].empty() ? program_.work[id].length() : model_.alone[estimate][id];
  if (!has(edits_[program_.work[id].step], Edit::kPinned)) return alone;
  const Operation& copy = program_.op(id);
  if (copy.host_memory != MemoryKind::kPageable) return alone;
  const double rate = model_.pinned[model_.trace().device_of(copy.stream)].bytes_per_ns[estimate];
  return static_cast<Ns>(
      std::min(static_cast<double>(alone), kCopyStartUp + static_cast<double>(copy.bytes) / rate));
}

bool Costs::wait_changed(StepId id) const {
  const Step& step = program_.steps[id];
  return edits_[id] != Edit::kNone && wait_after(program_, step, edits_[id]) != step.wait;
}

}  // namespace streamcheck

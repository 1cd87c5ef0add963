#include "analyzer/replay/precedence.h"

#include <algorithm>

#include "base/statistics.h"

namespace streamcheck {

Ns Costs::length(const Node& node) const {
  switch (node.kind) {
    case NodeKind::kCall: return head(node.call());
    case NodeKind::kReturn: return tail(node.call());
    case NodeKind::kWork: return work_length(node.work());
    case NodeKind::kCallback: {
      const auto callback = program_.callbacks.find(node.call());
      return callback != program_.callbacks.end() ? callback->second.length : 0;
    }
    default: return 0;
  }
}

Ns Costs::lag(const Node& from, Reason reason, const Node& to) const {
  if (to.kind == NodeKind::kCall) {
    if (reason == Reason::kOtherThread && options_.keeps_host_work) {
      const bool shared = has(edits_[to.call()], Change::kInWorkers);
      const Int workers = shared ? program_.room_for_workers(program_.calls[to.call()].thread) : 1;
      return saved(to.call()) / std::max<Int>(1, workers);
    }
    return reason == Reason::kHostTime ? gap(to.call()) : 0;
  }
  if (to.kind != NodeKind::kWork) return 0;
  const HostCallId call = program_.work[to.work()].call;
  // Copies follow each other no faster in a graph than in a stream.
  const bool is_copy = program_.op(to.work()).kind == OpKind::kCopy;
  if (reason == Reason::kIssue) {
    if (!has_issue_latency(program_.calls[call]) && !wait_changed(call)) return 0;
  } else if (has(edits_[call], Change::kInGraph) && !is_copy) {
    return program_.calibration.graph_edge_latency;
  }
  Ns latency = model_.latencies.typical(GapKind(program_, reason, from, to.work()));
  if (options_.without_recorder && is_copy && reason != Reason::kIssue)
    latency -= std::clamp<Ns>(latency, 0, program_.calibration.traced_copy);
  // Work can start before its call returns, but not before the call is made.
  return std::max(latency, reason == Reason::kIssue ? -length(from) : 0);
}

Ns Costs::own_gap(HostCallId id) const {
  const HostCall& call = program_.calls[id];
  const bool untraced = options_.without_recorder && call.label;
  const Ns whole =
      has(edits_[id], Change::kNoHandoff) && call.previous
          ? std::max(call.gap, program_.gap_end(id) - program_.calls[call.previous].end)
          : call.gap;
  return whole - (untraced ? std::min(whole, model_.typical.stack()) : 0);
}

Ns Costs::saved(HostCallId id) const {
  const Change changes = edits_[id];
  if (has(changes, Change::kNoGap)) return own_gap(id);
  const bool stays = has(changes, Change::kGapMayStay) && options_.keeps_host_work;
  return has(changes, Change::kShorterGap) && !stays ? std::min(own_gap(id), edits_.saving(id)) : 0;
}

Ns Costs::gap(HostCallId id) const {
  const Overheads overheads = program_.overheads(id);
  const Change changes = edits_[id];
  return own_gap(id) - saved(id) + (options_.without_recorder ? 0 : overheads.recorder) +
         (has(changes, Change::kPreloaded) ? 0 : overheads.loading) +
         (has(changes, Change::kCostsMore) ? edits_.price(id) : 0);
}

Ns Costs::head(HostCallId id) const {
  const HostCall& call = program_.calls[id];
  const Change changes = edits_[id];
  if (has(changes, Change::kRemoved))
    return has(changes, Change::kKeepsItsTime) && options_.keeps_host_work ? call.end - call.start
                                                                           : 0;
  if (has(changes, Change::kInGraph))
    return call.work_count > 0 ? program_.calibration.graph_node_cost : 0;
  const Ns typical =
      model_.typical.of(call.kind == CallKind::kCopy ? CallKind::kCopyAsync : call.kind);
  Ns cost = call.head;
  if (wait_changed(id)) cost = typical;
  if (has(changes, Change::kTypicalCost | Change::kPinned)) cost = std::min(cost, typical);
  return options_.without_recorder ? untraced(call, cost) : cost;
}

// Tracing slows the calls that issue work, by a share of what they usually take on the machine.
Ns Costs::untraced(const HostCall& call, Ns cost) const {
  if (call.work_count == 0 && !call.captured) return cost;
  const Calibration& calibration = program_.calibration;
  const Ns launch = model_.typical.of(CallKind::kLaunch);
  // A graph whose nodes are traced is launched node by node.
  if (call.kind == CallKind::kGraphLaunch)
    return std::min(cost, launch + call.work_count * calibration.untraced_graph_node);
  return cost - scaled(std::min(cost, launch), calibration.tracing_share);
}

Ns Costs::tail(HostCallId id) const {
  const HostCall& call = program_.calls[id];
  if (has(edits_[id], Change::kRemoved | Change::kInGraph)) return 0;
  const bool typical = has(edits_[id], Change::kTypicalCost | Change::kPinned) ||
                       (options_.without_recorder && call.kind == CallKind::kGraphLaunch);
  return typical ? std::min(call.tail, model_.typical.of(CallKind::kStreamSync)) : call.tail;
}

Ns Costs::work_length(WorkId id) const {
  const auto estimate = static_cast<std::size_t>(options_.estimate);
  const HostCallId call = program_.work[id].call;
  Ns alone =
      model_.alone[estimate].empty() ? program_.work[id].length() : model_.alone[estimate][id];
  if (has(edits_[call], Change::kWorkTakes)) alone = edits_.work_length(call);
  if (!has(edits_[call], Change::kPinned)) return alone;
  const Operation& copy = program_.op(id);
  if (copy.host_memory != MemoryKind::kPageable) return alone;
  const double rate = model_.pinned[model_.trace().device_of(copy.stream)].bytes_per_ns[estimate];
  return static_cast<Ns>(
      std::min(static_cast<double>(alone),
               program_.calibration.copy_start_up + static_cast<double>(copy.bytes) / rate));
}

bool Costs::wait_changed(HostCallId id) const {
  const HostCall& call = program_.calls[id];
  return edits_[id] != Change::kNone && wait_after(program_, call, edits_[id]) != call.wait;
}

}  // namespace streamcheck

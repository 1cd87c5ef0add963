#include "analyzer/graph/stream_order.h"

namespace streamcheck {

Lanes::Lanes(const Trace& trace, std::vector<Edge>& edges)
    : trace_(trace), edges_(edges), contexts_(trace.contexts.size()) {
  for (const StreamId stream : trace.streams.ids()) lanes_.add({.stream = stream});
}

LaneId Lanes::beside(StreamId stream, Side side, std::uint32_t number) {
  LaneId& id = added_[{stream, side, number}];
  if (!id) id = lanes_.add({.stream = stream, .side = side});
  return id;
}

void Lanes::before(const Action& action) {
  Lane& lane = lanes_[action.lane];
  Shared& context = shared(lane);
  edge(lane.tail, Reason::kStreamOrder);
  edge_once(context.fence, lane.fence_seen, Reason::kLazyLoad);

  if (kind(lane) == StreamKind::kLegacy && action.barrier) {
    for (const LaneId other : context.since_barrier) {
      edge(lanes_[other].tail, Reason::kBarrier);
      lanes_[other].awaits_barrier = false;
    }
    context.since_barrier.clear();
  } else if (joins_legacy_stream(kind(lane))) {
    edge_once(context.barrier, lane.barrier_seen, Reason::kBarrier);
  }

  // Uploads run ahead of the stream that they left, and downloads behind it. A thread's own stream
  // starts where the shared one has got to.
  Lane& parent = lanes_[main(lane.stream)];
  if (lane.side == Side::kDownloads || lane.side == Side::kThread) {
    edge_once(parent.tail, lane.main_seen, Reason::kEventWait);
  } else if (lane.side == Side::kBranch) {
    edge_once(parent.fork, lane.main_seen, Reason::kEventWait);
  }
  std::erase_if(lane.sides, [&](LaneId id) {
    Lane& side = lanes_[id];
    if (side.side == Side::kDownloads && action.is_work) return false;
    if (side.side == Side::kBranch && action.branched) return false;
    edge(side.tail, Reason::kEventWait);
    side.awaits_main = false;
    return true;
  });
}

void Lanes::after(const Action& action, NodeId node) {
  Lane& lane = lanes_[action.lane];
  Shared& context = shared(lane);
  lane.tail = node;
  if (!action.branched) lane.fork = node;
  if (!std::exchange(lane.awaits_join, true)) context.since_join.push_back(action.lane);
  if (kind(lane) == StreamKind::kLegacy && action.barrier) context.barrier = node;
  if (joins_legacy_stream(kind(lane)) && !std::exchange(lane.awaits_barrier, true)) {
    context.since_barrier.push_back(action.lane);
  }
  if (joins_legacy_stream(kind(lane)) && !std::exchange(lane.awaits_blocking_join, true)) {
    context.since_blocking_join.push_back(action.lane);
  }
  if (lane.side != Side::kNone && !std::exchange(lane.awaits_main, true)) {
    lanes_[main(lane.stream)].sides.push_back(action.lane);
  }
}

void Lanes::drain(LaneId id, Reason reason) {
  const Lane& lane = lanes_[id];
  edge(lane.tail, reason);
  for (const LaneId side : lane.sides) edge(lanes_[side].tail, reason);
  if (kind(lane) == StreamKind::kLegacy) edge(shared(lane).blocking_join, reason);
}

bool Lanes::drain_blocking(LaneId id) {
  Shared& context = shared(lanes_[id]);
  if (kind(lanes_[id]) != StreamKind::kLegacy || context.since_blocking_join.empty()) return false;
  edge(context.blocking_join, Reason::kNone);
  for (const LaneId other : std::exchange(context.since_blocking_join, {})) {
    edge(lanes_[other].tail, Reason::kNone);
    lanes_[other].awaits_blocking_join = false;
  }
  return true;
}

void Lanes::drain(ContextId context) {
  edge(contexts_[context].join, Reason::kNone);
  for (const LaneId id : contexts_[context].since_join) {
    edge(lanes_[id].tail, Reason::kNone);
    lanes_[id].awaits_join = false;
  }
  contexts_[context].since_join.clear();
}

void Lanes::joined(ContextId context, NodeId join, bool holds_later_work) {
  contexts_[context].join = join;
  if (holds_later_work) contexts_[context].fence = join;
}

void Lanes::edge(NodeId from, Reason reason) {
  if (from) edges_.emplace_back() = {from, reason};
}

void Lanes::edge_once(NodeId from, NodeId& seen, Reason reason) {
  if (std::exchange(seen, from) != from) edge(from, reason);
}

StreamKind Lanes::kind(const Lane& lane) const {
  return lane.side == Side::kNone ? trace_.streams[lane.stream].kind : StreamKind::kNonBlocking;
}

}  // namespace streamcheck

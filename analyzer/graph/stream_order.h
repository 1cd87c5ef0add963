#pragma once

// CUDA's ordering rules for streams, as the state that wiring a graph needs. A lane is a stream of
// the program, or one that a fix adds beside it.

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "analyzer/graph/graph.h"

namespace streamcheck {

using LaneId = Id<struct LaneTag>;

class Lanes {
 public:
  // Edges are appended to `edges`, for the node that the caller adds next.
  Lanes(const Trace& trace, std::vector<Edge>& edges);

  enum class Side : std::uint8_t { kNone, kThread, kUploads, kDownloads, kBranch };
  static LaneId main(StreamId stream) { return LaneId(stream.value); }
  // `number` is that of the thread or the branch.
  LaneId beside(StreamId stream, Side side, std::uint32_t number = 0);

  struct Action {
    LaneId lane;
    bool barrier = true;  // false exempts it from the legacy stream's rule
    bool is_work = true;
    bool branched = false;  // it neither waits for the stream's branches nor holds them
  };
  // What the lane's next action waits for, and then that it was added as `node`.
  void before(const Action& action);
  void after(const Action& action, NodeId node);

  // What a sync of the lane waits for. That of a legacy stream also waits for all blocking streams,
  // through a join: if drain_blocking() gives edges, pass the join to joined_blocking() first.
  void drain(LaneId id, Reason reason);
  bool drain_blocking(LaneId id);
  void joined_blocking(LaneId id, NodeId join) { shared(lanes_[id]).blocking_join = join; }
  // What a device sync waits for, and then the join that was added for it. Only lanes used since
  // the last join add an edge, so a sync costs nothing for each idle stream.
  void drain(ContextId context);
  void joined(ContextId context, NodeId join, bool holds_later_work);

 private:
  struct Lane {
    StreamId stream{};
    Side side{};
    NodeId tail{};
    NodeId fork{};  // its last action that is not branched
    NodeId barrier_seen{};
    NodeId fence_seen{};
    NodeId main_seen{};
    bool awaits_join = false;
    bool awaits_barrier = false;
    bool awaits_blocking_join = false;
    bool awaits_main = false;
    std::vector<LaneId> sides{};  // those that this main lane has yet to wait for
  };
  struct Shared {
    NodeId join{};
    NodeId barrier{};  // the legacy stream's last action
    NodeId fence{};
    NodeId blocking_join{};
    std::vector<LaneId> since_join{};
    std::vector<LaneId> since_blocking_join{};
    std::vector<LaneId> since_barrier{};
  };

  void edge(NodeId from, Reason reason);
  void edge_once(NodeId from, NodeId& seen, Reason reason);
  StreamKind kind(const Lane& lane) const;
  Shared& shared(const Lane& lane) { return contexts_[trace_.streams[lane.stream].context]; }

  const Trace& trace_;
  std::vector<Edge>& edges_;
  Table<LaneId, Lane> lanes_;
  Table<ContextId, Shared> contexts_;
  std::map<std::tuple<StreamId, Side, std::uint32_t>, LaneId> added_;
};

}  // namespace streamcheck

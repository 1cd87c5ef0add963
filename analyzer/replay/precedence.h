#pragma once

// The half of a replay that follows the graph's edges: it says when work is free to start, and is
// told when that work started and ended. Host calls and markers need no resource, so they are
// settled here as soon as their inputs are, however far ahead of the GPU's clock that is.
//
// The graph is wired only as far as it is asked to be. Of a node that has ended, only the time
// stays.

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "analyzer/graph/graph.h"
#include "analyzer/replay/replay.h"

namespace streamcheck {

// How long each node and edge of an edited graph takes.

class Costs {
 public:
  Costs(const Model& model, const Edits& edits, const ReplayOptions& options)
      : model_(model), program_(model.program), edits_(edits), options_(options) {}

  // For work and host functions, with the resource to themselves.
  Ns length(const Node& node) const;
  Ns lag(const Node& from, Reason reason, const Node& to) const;
  // Where a node without inputs starts.
  Ns first_start(const Node& node) const {
    return node.kind == NodeKind::kCall ? gap(node.call()) : 0;
  }

 private:
  Ns own_gap(HostCallId id) const;
  Ns saved(HostCallId id) const;  // of that, by the edits
  Ns gap(HostCallId id) const;
  Ns untraced(const HostCall& call, Ns cost) const;
  Ns head(HostCallId id) const;
  Ns tail(HostCallId id) const;
  Ns work_length(WorkId id) const;
  bool wait_changed(HostCallId id) const;

  const Model& model_;
  const Program& program_;
  const Edits& edits_;
  ReplayOptions options_;
};

class Precedence {
 public:
  Precedence(const Program& program, const Edits& edits, Estimate estimate, const Costs& costs);

  // Wires calls until this many nodes have yet to end. False if one of them comes too late: if it
  // would have had a say in what was decided up to `decided_until`.
  [[nodiscard]] bool look_ahead(std::size_t nodes, Ns decided_until);

  // Work and host functions whose inputs are met, each with its earliest start. The caller empties
  // it.
  std::vector<std::pair<Ns, NodeId>>& ready() { return ready_; }
  void started(NodeId id, Ns time);
  void ended(NodeId id, Ns time);

  Node node(NodeId id) const { return graph_[id]; }
  // When the call that ends the program's range did; 0 if there is none.
  Ns range_end() const { return range_end_; }

 private:
  using OpenId = Id<struct OpenTag>;
  using LinkId = Id<struct LinkTag>;
  // A node that has not ended.
  struct Open {
    Ns earliest = 0;
    NodeId id{};
    std::uint32_t pending = 0;  // inputs that are not met
    LinkId outputs{};
    bool started = false;
    bool awaited_from_start = false;
  };
  struct Link {
    OpenId to{};
    LinkId next{};
    Reason reason{};
    bool from_start = false;
  };
  // Reuses its rows, so that they stay few and in the cache.
  template <class Key, class Row>
  struct Pool {
    Table<Key, Row> rows;
    std::vector<Key> unused;

    // The row is for the caller to fill in.
    Key take() {
      if (unused.empty()) return rows.add({});
      const Key key = unused.back();
      unused.pop_back();
      return key;
    }
  };

  void add(NodeId id, std::span<const Edge> inputs);
  Ns end_of_host_node(const Node& node, Ns start);
  void meet(const Node& from, const Link& link, Ns time);
  void close(OpenId id, Ns time);
  void settle();
  // None if the node has ended.
  OpenId open_id(NodeId id) const { return states_[id] < 0 ? OpenId(~states_[id]) : OpenId(); }

  const Program& program_;
  const Costs& costs_;
  Graph graph_;
  bool all_wired_ = false;
  Ns decided_until_ = -1;
  bool too_late_ = false;
  Table<NodeId, Ns> states_;  // when it ended, or else the complement of its OpenId
  Pool<OpenId, Open> open_;
  Pool<LinkId, Link> links_;
  std::vector<OpenId> unblocked_;
  std::vector<std::pair<Ns, NodeId>> ready_;
  Ns range_end_ = 0;
};

}  // namespace streamcheck

#pragma once

// What waits for what. Edges come from the order of calls and CUDA's rules, never from comparing
// clocks. A fix can change what a sync or an event awaits, so the graph is wired anew for each.
//
// Every edge leads from a lower node to a higher one, so no trace can make a cycle.

#include <cstdint>
#include <span>
#include <vector>

#include "analyzer/graph/edits.h"
#include "analyzer/graph/program.h"

namespace streamcheck {

using NodeId = Id<struct NodeTag>;

enum class NodeKind : std::uint8_t {
  kCall,    // a step up to the end of its head
  kReturn,  // its tail, if it waits or has one
  kWork,
  kMarker,    // an event record or wait, or the start of a graph
  kCallback,  // a host function
  kJoin,      // the end of all its inputs
};

struct Edge {
  NodeId from;
  Reason reason;
  bool from_start = false;  // otherwise from its end
};

struct Node {
  std::uint32_t subject;  // a WorkId for kWork, otherwise a StepId
  std::uint32_t first_edge;
  NodeKind kind;

  StepId step() const { return StepId(subject); }
  WorkId work() const { return WorkId(subject); }
};

struct Graph {
  Table<NodeId, Node> nodes;
  std::vector<Edge> edges;

  std::span<const Edge> inputs(NodeId id) const {
    const NodeId next(id.value + std::size_t{1});
    const std::size_t end = next.value < nodes.size() ? nodes[next].first_edge : edges.size();
    return std::span(edges).first(end).subspan(nodes[id].first_edge);
  }
};

Graph wire(const Program& program, const Edits& edits, Estimate estimate);

}  // namespace streamcheck

#pragma once

// What waits for what. Edges come from the order of calls and CUDA's rules, never from comparing
// clocks. A fix can change what a sync or an event awaits, so the graph is wired anew for each.
//
// Every edge leads from a lower node to a higher one, so no trace can make a cycle. The edges of a
// long run would take more memory than the run itself, so they are handed out a call at a time.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "analyzer/graph/edits.h"
#include "analyzer/hardware/resources.h"
#include "analyzer/program/program.h"

namespace streamcheck {

using NodeId = Id<struct NodeTag>;

enum class NodeKind : std::uint8_t {
  kCall,    // a call up to the end of its head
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
  std::uint32_t subject;  // a WorkId for kWork, otherwise a HostCallId
  NodeKind kind;

  HostCallId call() const { return HostCallId(subject); }
  WorkId work() const { return WorkId(subject); }
};

// A graph for timing puts back each order that the data needs and the edits take away, so that
// every price is that of a safe fix. A graph of the order has the edits as they are.
enum class Purpose : std::uint8_t { kTiming, kOrder };

class Graph {
 public:
  // The arguments must outlive it. It has no nodes yet.
  Graph(const Program& program, const Edits& edits, Estimate estimate,
        Purpose purpose = Purpose::kTiming);
  ~Graph();

  // Wires one more call, and calls visit(NodeId, std::span<const Edge> inputs) for each of its
  // nodes in turn. False if there was none left.
  template <class Visit>
  bool grow(Visit visit) {
    std::size_t id = kinds_.size();
    if (!wire_call()) return false;
    std::size_t first = 0;
    for (const std::size_t end : edge_ends_) {
      visit(NodeId(id++), std::span<const Edge>(edges_).subspan(first, end - first));
      first = end;
    }
    return true;
  }

  Node operator[](NodeId id) const { return {subjects_[id], kinds_[id]}; }
  // Nearly always enough, and room that is never written takes no memory.
  std::size_t likely_size() const { return likely_size_; }

 private:
  class Wiring;
  bool wire_call();

  std::size_t likely_size_;
  // Apart, since a Node is mostly padding.
  Table<NodeId, std::uint32_t> subjects_;
  Table<NodeId, NodeKind> kinds_;
  // Of the latest call's nodes.
  std::vector<Edge> edges_;
  std::vector<std::size_t> edge_ends_;
  std::unique_ptr<Wiring> wiring_;
};

}  // namespace streamcheck

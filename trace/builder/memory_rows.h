#pragma once

// The part of a TraceBuilder that takes the rows about memory.

#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "trace/format/rows.h"
#include "trace/link/link.h"

namespace streamcheck {

class MemoryRows {
 public:
  void add(const OperandRow& row);
  void add(const HashRow& row) { hashes_.push_back(row); }
  void add(const WatchRow& row) { watches_.push_back(row); }
  void add_allocation(const AllocationRow& row, StackId stack) {
    allocations_.emplace_back(row, stack);
  }
  void add_node(GraphNodeId node, OperandsId operands, StackId stack);
  OperandsId set(Int process, Int number);

  // For a trace that is linked, and has its sites.
  void finish(Trace& trace, const Links& links, const std::map<Int, ProcessId>& processes) &&;

 private:
  struct Node {
    OperandsId operands{};
    StackId stack{};
  };
  void add_operands(Trace& trace, const Links& links) const;
  void add_hashes(Trace& trace, const Links& links,
                  const std::map<Int, ProcessId>& processes) const;

  std::map<std::pair<Int, Int>, OperandsId> ids_;
  Table<OperandsId, std::vector<Operand>> sets_;
  Table<OperandsId, bool>
      known_;  // the rows of a set can be missing from a file that was cut short
  std::map<GraphNodeId, Node> nodes_;
  std::vector<std::pair<AllocationRow, StackId>> allocations_;
  std::vector<HashRow> hashes_;
  std::vector<WatchRow> watches_;
};

}  // namespace streamcheck

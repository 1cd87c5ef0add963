#include "trace/builder/memory_rows.h"

#include <algorithm>
#include <tuple>

namespace streamcheck {
namespace {

// No sum of an address and a size overflows then.
bool is_possible(Int address, Int bytes) {
  constexpr Int kLimit = Int{1} << 57;
  return address >= 0 && address < kLimit && bytes >= 0 && bytes < kLimit;
}

SiteId site_of(const Trace& trace, StackId stack) {
  return stack ? trace.stack_sites[stack] : SiteId();
}

}  // namespace

OperandsId MemoryRows::set(Int process, Int number) {
  const auto [entry, is_new] = ids_.try_emplace({process, number});
  if (is_new) {
    entry->second = sets_.add({});
    known_.add(number == kNoAddresses);
  }
  return entry->second;
}

void MemoryRows::add(const OperandRow& row) {
  if (!is_possible(row.address, row.bytes) || row.role == Role::kUnknown) return;
  const OperandsId id = set(row.process, row.operands);
  known_[id] = true;
  sets_[id].push_back({row.address, row.bytes, static_cast<std::int32_t>(row.parameter),
                       static_cast<std::int32_t>(row.offset), row.role});
}

// Which of its addresses a node that was changed had in which launch is not recorded.
void MemoryRows::add_node(GraphNodeId node, OperandsId operands, StackId stack) {
  const auto [entry, is_new] = nodes_.try_emplace(node, Node{operands, stack});
  if (!is_new) entry->second = {{}, std::min(stack, entry->second.stack)};
}

void MemoryRows::add_operands(Trace& trace, const Links& links) const {
  Memory& memory = trace.memory;
  Table<GraphNodeId, OperandsId> of_node(trace.graph_predecessors.size());
  memory.node_sites = Table<GraphNodeId, SiteId>(of_node.size());
  for (const auto& [id, node] : nodes_) {
    of_node[id] = node.operands;
    memory.node_sites[id] = site_of(trace, node.stack);
  }
  memory.operands.reserve(trace.ops.size());
  for (const Operation& op : trace.ops) {
    OperandsId id;
    if (op.graph_node) {
      // An update gives a graph new addresses, and nothing says which node got which.
      if (!trace.processes[trace.process_of(op.stream)].features.contains(Feature::kGraphUpdate))
        id = of_node[op.graph_node];
    } else if (op.call && op.call.value < links.call_operands.size()) {
      id = links.call_operands[op.call];
    }
    memory.operands.add(id && known_[id] ? id : OperandsId());
  }
}

void MemoryRows::add_hashes(Trace& trace, const Links& links,
                            const std::map<Int, ProcessId>& processes) const {
  std::map<std::pair<ProcessId, std::uint32_t>, Hash> by_call;
  for (const HashRow& row : hashes_) {
    if (const auto process = processes.find(row.process); process != processes.end())
      by_call[{process->second, static_cast<std::uint32_t>(row.correlation)}] = {row.sample,
                                                                                 row.hash};
  }
  for (const OpId id : trace.ops.ids()) {
    const Operation& op = trace.ops[id];
    if (op.direction != Direction::kUpload && op.direction != Direction::kDownload) continue;
    const auto found = by_call.find({trace.process_of(op.stream), links.op_correlations[id]});
    if (found != by_call.end()) trace.memory.hashes.add(id, found->second);
  }
}

void MemoryRows::finish(Trace& trace, const Links& links,
                        const std::map<Int, ProcessId>& processes) && {
  if (!trace.evidence.addresses) return;
  Memory& memory = trace.memory;
  add_operands(trace, links);
  add_hashes(trace, links, processes);
  for (std::vector<Operand>& operands : sets_) {
    std::ranges::sort(operands, {}, [](const Operand& one) {
      return std::tuple(one.parameter, one.offset, one.role, one.address, one.bytes);
    });
  }
  memory.sets = std::move(sets_);
  for (const auto& [row, stack] : allocations_) {
    const auto process = processes.find(row.process);
    if (process == processes.end() || row.bytes == 0 || !is_possible(row.address, row.bytes))
      continue;
    memory.allocations.add(
        {row.start, process->second, row.address, row.bytes, row.memory, site_of(trace, stack)});
  }
  std::ranges::sort(memory.allocations, {}, [](const Allocation& one) {
    return std::tuple(one.start, one.process, one.address, one.bytes, one.memory, one.site);
  });
  for (const WatchRow& row : watches_) {
    const auto process = processes.find(row.process);
    if (process != processes.end() && is_possible(row.address, row.bytes))
      memory.watches.push_back({row.start, process->second, row.address, row.bytes, row.event});
  }
  std::ranges::sort(memory.watches, {}, [](const Watch& one) {
    return std::tuple(one.start, one.event, one.process, one.address, one.bytes);
  });
}

}  // namespace streamcheck

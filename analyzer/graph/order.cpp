#include "analyzer/graph/order.h"

#include <algorithm>
#include <map>

namespace streamcheck {
namespace {

// These keep time and memory linear.
constexpr std::size_t kMostChains = 512;
constexpr std::size_t kTicksPerCall = 16;
constexpr std::size_t kSpareTicks = std::size_t{1} << 24;

bool is_guaranteed(Reason reason) {
  using enum Reason;
  return reason != kConnection && reason != kLazyLoad && reason != kQueueFull &&
         reason != kStackGrowth && reason != kOtherThread;
}

WorkId later_of(WorkId a, WorkId b) { return a && b ? std::max(a, b) : std::min(a, b); }

}  // namespace

Order::Order(const Program& program, const Edits& edits, Waits waits)
    : chains_(program.work.size()), before_(program.work.size()), after_(program.calls.size()) {
  Graph graph(program, edits, Estimate::kHigh, Purpose::kOrder);
  Table<NodeId, Knowledge> at_end;
  at_end.reserve(graph.likely_size());
  Table<ProcessId, Knowledge> on_host(program.trace->processes.size());
  std::multimap<Ns, std::pair<ProcessId, Knowledge>>
      returns;  // those that `on_host` has yet to take in
  const auto process_of = [&](HostCallId id) {
    return program.trace->threads[program.calls[id].thread].process;
  };
  const auto tell_others = [&](Ns time, HostCallId id, const Knowledge& known) {
    returns.emplace(time, std::pair(process_of(id), known));
  };
  const auto known_to_others = [&](HostCallId id) {
    while (!returns.empty() && returns.begin()->first <= program.calls[id].start) {
      const auto [process, known] = returns.extract(returns.begin()).mapped();
      on_host[process] = merged(on_host[process], known);
    }
    return on_host[process_of(id)];
  };
  const auto visit = [&](NodeId id, std::span<const Edge> inputs) {
    const Node node = graph[id];
    Knowledge known;
    for (const Edge& edge : inputs) {
      if (!is_guaranteed(edge.reason)) continue;
      known = merged(known, edge.from_start ? before_[graph[edge.from].work()] : at_end[edge.from]);
    }
    if (node.kind == NodeKind::kWork) {
      before_[node.work()] = known;
      known = with(known, node.work());
    } else if (node.kind == NodeKind::kCall || node.kind == NodeKind::kReturn) {
      if (waits == Waits::kAnyEarlier && program.calls[node.call()].thread) {
        if (node.kind == NodeKind::kCall) known = merged(known, known_to_others(node.call()));
        if (node.kind == NodeKind::kReturn)
          tell_others(program.calls[node.call()].end, node.call(), known);
      }
      after_[node.call()] = known;
    } else if (node.kind == NodeKind::kCallback && waits == Waits::kAnyEarlier) {
      Ns ran = program.calls[node.call()].start;
      for (const WorkId work : last_of(known)) ran = std::max(ran, program.work[work].end);
      tell_others(ran, node.call(), known);
    }
    at_end.add(known);
  };
  const std::size_t most_ticks = kSpareTicks + kTicksPerCall * program.calls.size();
  while (complete_ && graph.grow(visit)) complete_ = complete_ && ticks_.size() < most_ticks;
}

bool Order::knows(const Knowledge& known, WorkId id) const {
  const ChainId chain = chains_[id];
  if (!chain) return false;
  if (known.last && chains_[known.last] == chain && known.last >= id) return true;
  const WorkId tick = chain.value < known.size ? clock(known)[chain.value] : WorkId();
  return tick && tick >= id;
}

bool Order::includes(const Knowledge& known, const Knowledge& other) const {
  const auto is_known = [&](WorkId id) { return !id || knows(known, id); };
  return is_known(other.last) && ((known.first == other.first && known.size == other.size) ||
                                  std::ranges::all_of(clock(other), is_known));
}

Order::Knowledge Order::merged(const Knowledge& a, const Knowledge& b) {
  if (includes(a, b)) return a;
  return includes(b, a) ? b : combined(a, b);
}

// A new clock, with nothing beside it.
Order::Knowledge Order::combined(const Knowledge& a, const Knowledge& b) {
  const Knowledge both{static_cast<std::uint32_t>(ticks_.size()),
                       static_cast<std::uint32_t>(tails_.size())};
  ticks_.resize(ticks_.size() + both.size);
  const auto take = [&](WorkId id) {
    if (!id) return;
    WorkId& tick = ticks_[both.first + chains_[id].value];
    tick = later_of(tick, id);
  };
  for (const Knowledge& one : {a, b}) {
    std::ranges::for_each(clock(one), take);
    take(one.last);
  }
  return both;
}

// The work joins a chain whose last piece it follows.
Order::Knowledge Order::with(Knowledge known, WorkId id) {
  ChainId chain = known.last ? chains_[known.last] : ChainId();
  if (!chain || tails_[chain] != known.last) {
    if (known.last) known = combined(known, {});
    const auto free = std::ranges::find_if(tails_, [&](WorkId tail) { return knows(known, tail); });
    if (free == tails_.end() && tails_.size() == kMostChains) {
      complete_ = false;
      return known;
    }
    chain = free != tails_.end() ? ChainId(free - tails_.begin()) : tails_.add({});
  }
  chains_[id] = chain;
  tails_[chain] = known.last = id;
  return known;
}

std::vector<WorkId> Order::last_of(const Knowledge& known) const {
  const std::span<const WorkId> ticks = clock(known);
  std::vector<WorkId> last(ticks.begin(), ticks.end());
  last.push_back(known.last);
  std::erase(last, WorkId());
  return last;
}

}  // namespace streamcheck

#include "analyzer/replay/replay.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <queue>
#include <tuple>
#include <utility>
#include <vector>

#include "analyzer/replay/costs.h"

namespace streamcheck {
namespace {

template <class Entry>
using MinHeap = std::priority_queue<Entry, std::vector<Entry>, std::greater<>>;

// A graph's edges, by the node that they leave.
class Outputs {
 public:
  struct Output {
    NodeId to;
    Reason reason;
    bool from_start;
  };

  explicit Outputs(const Graph& graph)
      : first_(graph.nodes.size() + 2), outputs_(graph.edges.size()) {
    for (const Edge& edge : graph.edges) ++first_[edge.from.value + std::size_t{2}];
    for (std::size_t i = 1; i < first_.size(); ++i) first_[i] += first_[i - 1];
    for (const NodeId id : graph.nodes.ids()) {
      for (const Edge& edge : graph.inputs(id)) {
        outputs_[first_[edge.from.value + std::size_t{1}]++] = {id, edge.reason, edge.from_start};
      }
    }
  }

  std::span<const Output> of(NodeId id) const {
    return std::span(outputs_).first(first_[id.value + std::size_t{1}]).subspan(first_[id.value]);
  }

 private:
  std::vector<std::uint32_t> first_;
  std::vector<Output> outputs_;
};

// Host calls and markers need no resource, so they are settled as soon as their inputs are, however
// far ahead of the clock that is. Only work goes through the event queue.
class Simulation {
 public:
  Simulation(const Model& model, const Edits& edits, const ReplayOptions& options)
      : model_(model),
        use_from_(options.use_from),
        times_(options.with_times ? model.program.work.size() : 0),
        costs_(model, edits, options),
        graph_(wire(model.program, edits, options.estimate)),
        outputs_(graph_),
        contention_(model.resources, options.estimate),
        pending_(graph_.nodes.size()),
        queues_(model.resources.all().size()) {}

  Replay run() {
    for (const NodeId id : graph_.nodes.ids()) {
      pending_[id] = static_cast<std::uint32_t>(graph_.inputs(id).size());
      if (pending_[id] == 0) unblocked_.push_back(id);
    }
    graph_.edges = std::vector<Edge>();  // frees them
    earliest_ = Table<NodeId, Ns>(graph_.nodes.size());
    for (const NodeId id : unblocked_) earliest_[id] = costs_.first_start(graph_.nodes[id]);
    for (settle(); !arrivals_.empty() || !completions_.empty(); settle()) {
      const auto next = std::ranges::min_element(completions_);
      if (next != completions_.end() &&
          (arrivals_.empty() || next->first <= arrivals_.top().first)) {
        complete(next->first, next->second);
      } else {
        arrive();
      }
    }
    Replay result{.length = end_, .use_length = end_ - use_since_, .times = std::move(times_)};
    for (const ResourceId id : queues_.ids()) result.use.add(contention_.use(id));
    return result;
  }

 private:
  struct Running {
    double end = 0;  // by its resource's clock
    NodeId id;
    Demand demand;
    bool operator>(const Running& other) const {
      return std::pair(end, id) > std::pair(other.end, other.id);
    }
  };
  struct Queue {
    MinHeap<Running> running;
    MinHeap<std::pair<Int, NodeId>> waiting;  // by priority, then in issue order
  };

  void release(NodeId id, Ns time, bool at_start) {
    const Node& node = graph_.nodes[id];
    for (const Outputs::Output& output : outputs_.of(id)) {
      if (output.from_start != at_start) continue;
      Ns& earliest = earliest_[output.to];
      earliest =
          std::max(earliest, time + costs_.lag(node, output.reason, graph_.nodes[output.to]));
      if (--pending_[output.to] == 0) unblocked_.push_back(output.to);
    }
  }

  void settle() {
    while (!unblocked_.empty()) {
      const NodeId id = unblocked_.back();
      unblocked_.pop_back();
      const Node& node = graph_.nodes[id];
      if (node.kind == NodeKind::kWork || node.kind == NodeKind::kCallback) {
        arrivals_.emplace(std::max(now_, earliest_[id]), id);
        continue;
      }
      const Ns end = earliest_[id] + costs_.length(node);
      if (node.step() == model_.program.range_end) end_ = std::max(end_, end);
      release(id, end, /*at_start=*/false);
    }
  }

  bool is_timed(NodeId id) const {
    return !times_.empty() && graph_.nodes[id].kind == NodeKind::kWork;
  }

  Demand demand(NodeId id) const {
    const Node& node = graph_.nodes[id];
    if (node.kind == NodeKind::kWork)
      return model_.resources.demand(model_.program.op(node.work()));
    return model_.resources.callback_demand(
        model_.trace().threads[model_.program.steps[node.step()].thread].process);
  }

  void arrive() {
    const NodeId id = arrivals_.top().second;
    now_ = arrivals_.top().first;
    arrivals_.pop();
    const Demand wanted = demand(id);
    const Node& node = graph_.nodes[id];
    const Int priority =
        node.kind == NodeKind::kWork
            ? model_.trace().streams[model_.program.op(node.work()).stream].priority
            : 0;
    // The blocks of a more urgent kernel get in between those of the running ones.
    const bool cuts_in = model_.resources.all()[wanted.resource].kind == ResourceKind::kSms &&
                         (priority < 0 || wanted.filled == 0);
    if (contention_.full(wanted.resource) && !cuts_in) {
      queues_[wanted.resource].waiting.emplace(priority, id);
      return;
    }
    start(id, wanted, 0);
    reschedule(wanted.resource);
  }

  void start(NodeId id, const Demand& wanted, Ns delay) {
    if (const Node& node = graph_.nodes[id];
        node.kind == NodeKind::kWork && node.work() == use_from_) {
      contention_.forget_use(use_since_ = now_);
    }
    contention_.start(wanted, now_);
    const auto length = static_cast<double>(costs_.length(graph_.nodes[id]) + delay);
    queues_[wanted.resource].running.push(
        {contention_.clock(wanted.resource, now_) + length, id, wanted});
    if (is_timed(id)) times_[graph_.nodes[id].work()].first = now_ + delay;
    release(id, now_ + delay, /*at_start=*/true);
  }

  void complete(Ns time, ResourceId resource) {
    now_ = std::max(now_, time);
    end_ = std::max(end_, now_);
    Queue& queue = queues_[resource];
    const NodeId id = queue.running.top().id;
    contention_.finish(queue.running.top().demand, now_);
    queue.running.pop();
    if (is_timed(id)) times_[graph_.nodes[id].work()].second = now_;
    release(id, now_, /*at_start=*/false);

    const bool is_engine = model_.resources.all()[resource].kind == ResourceKind::kCopyEngine;
    while (!queue.waiting.empty() && !contention_.full(resource)) {
      const NodeId next = queue.waiting.top().second;
      queue.waiting.pop();
      start(next, demand(next), is_engine ? model_.latencies.typical(GapKind::engine()) : 0);
    }
    reschedule(resource);
  }

  // A change on one resource changes the rate of its whole group.
  void reschedule(ResourceId changed) {
    const Table<ResourceId, Resource>& all = model_.resources.all();
    const GroupId group = all[changed].group;
    std::erase_if(completions_,
                  [&](const auto& entry) { return all[entry.second].group == group; });
    for (const ResourceId id : model_.resources.members(group)) {
      if (const Queue& queue = queues_[id]; !queue.running.empty())
        completions_.emplace_back(contention_.time_at(id, queue.running.top().end), id);
    }
  }

  const Model& model_;
  WorkId use_from_;
  Table<WorkId, std::pair<Ns, Ns>> times_;
  Costs costs_;
  Graph graph_;
  Outputs outputs_;
  Contention contention_;
  Table<NodeId, std::uint32_t> pending_;
  Table<NodeId, Ns> earliest_;
  std::vector<NodeId> unblocked_;
  MinHeap<std::pair<Ns, NodeId>> arrivals_;
  // One for each resource at work, so only a few.
  std::vector<std::pair<Ns, ResourceId>> completions_;
  Table<ResourceId, Queue> queues_;
  Ns now_ = 0;
  Ns end_ = 0;
  Ns use_since_ = 0;
};

}  // namespace

Replay replay(const Model& model, const Edits& edits, const ReplayOptions& options) {
  return Simulation(model, edits, options).run();
}

}  // namespace streamcheck

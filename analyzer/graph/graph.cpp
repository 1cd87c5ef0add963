#include "analyzer/graph/graph.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analyzer/graph/lanes.h"

namespace streamcheck {
namespace {

// The order of steps once each run of kAlternated ones takes its streams in turn.
std::vector<StepId> issue_order(const Program& program, const Edits& edits) {
  std::vector<StepId> order;
  order.reserve(program.steps.size());
  Table<ThreadId, std::vector<StepId>> runs(program.trace->threads.size());
  const auto alternate = [&](std::vector<StepId>& run) {
    // By how far along its own stream each is, so that streams with unequal shares end together.
    std::map<StreamId, std::pair<double, double>> progress;
    for (const StepId id : run) ++progress[program.steps[id].stream].second;
    std::vector<std::pair<double, StepId>> turns;
    for (const StepId id : run) {
      auto& [done, all] = progress[program.steps[id].stream];
      turns.emplace_back(done++ / all, id);
    }
    std::ranges::sort(turns);
    for (std::size_t i = 0; i < run.size(); ++i) order[run[i].value] = turns[i].second;
    run.clear();
  };
  for (const StepId id : program.steps.ids()) {
    order.push_back(id);
    const ThreadId thread = program.steps[id].thread;
    if (has(edits[id], Edit::kAlternated)) {
      runs[thread].push_back(id);
    } else if (thread && !runs[thread].empty()) {
      alternate(runs[thread]);
    }
  }
  for (std::vector<StepId>& run : runs) alternate(run);
  return order;
}

}  // namespace

class Graph::Wiring {
 public:
  Wiring(Graph& graph, const Program& program, const Edits& edits, Estimate estimate)
      : graph_(graph),
        program_(program),
        edits_(edits),
        estimate_(estimate),
        lanes_(*program.trace, graph.edges_),
        threads_(program.trace->threads.size()),
        return_of_(program.steps.size()),
        marker_of_(program.steps.size()),
        node_of_(program.work.size()) {
    if (std::ranges::any_of(edits_, [](Edit one) { return has(one, Edit::kAlternated); }))
      order_ = issue_order(program_, edits_);
  }

  bool add_next_step() {
    if (next_ == program_.steps.size()) return false;
    add_step(order_.empty() ? StepId(next_) : order_[next_]);
    ++next_;
    return true;
  }

 private:
  struct ThreadState {
    NodeId last;
    StreamId last_own_stream;
    NodeId last_in_graph;
  };

  // Takes the edges appended since the last node.
  NodeId add(NodeKind kind, std::uint32_t subject) {
    graph_.edge_ends_.push_back(graph_.edges_.size());
    graph_.subjects_.add(subject);
    return graph_.kinds_.add(kind);
  }

  // A node that a reordering has not reached yet is none, and gives no edge.
  void edge(NodeId from, Reason reason, bool from_start = false) {
    if (from) graph_.edges_.emplace_back() = {from, reason, from_start};
  }

  NodeId join_device(StepId id, bool holds_later_work = false) {
    const ContextId context = program_.steps[id].context;
    if (!context) return {};
    lanes_.drain(context);
    const NodeId join = add(NodeKind::kJoin, id.value);
    lanes_.joined(context, join, holds_later_work);
    return join;
  }

  void add_step(StepId id) {
    const Step& step = program_.steps[id];
    if (step.handed_off) {
      for (const StepId other : program_.handed_off_by(id))
        edge(return_of_[other], Reason::kHostTime);
      if (step.previous) edge(threads_[step.thread].last, Reason::kNone);
    } else if (step.thread) {
      edge(threads_[step.thread].last, Reason::kHostTime);
    }
    NodeId last = add(NodeKind::kCall, id.value);

    const Wait wait = wait_after(program_, step, edits_[id]);
    const bool waits_first =
        wait != Wait::kNothing && wait != Wait::kOwnWork && wait != Wait::kWorkStart;
    if (waits_first) last = add_return(id, last, wait);
    if (step.stream && !has(edits_[id], Edit::kRemoved)) add_actions(id, last);
    if (!waits_first &&
        (wait != Wait::kNothing || (step.wait == Wait::kNothing && step.tail > 0))) {
      last = add_return(id, last, wait);
    }
    return_of_[id] = last;
    if (step.thread) threads_[step.thread].last = last;
  }

  NodeId add_return(StepId id, NodeId call, Wait wait) {
    const Step& step = program_.steps[id];
    const NodeId device = wait == Wait::kDevice ? join_device(id) : NodeId();
    const LaneId lane = wait == Wait::kStream ? lane_of(id) : LaneId();
    if (lane && lanes_.drain_blocking(lane))
      lanes_.joined_blocking(lane, add(NodeKind::kJoin, id.value));
    edge(call, Reason::kNone);
    switch (wait) {
      case Wait::kNothing: break;
      case Wait::kDevice: edge(device, step.stall); break;
      case Wait::kStream: lanes_.drain(lane, step.stall); break;
      case Wait::kEvent: edge(marker_of_[step.other], step.stall); break;
      case Wait::kOwnWork:
        for (const WorkId work : step.work()) edge(node_of_[work], step.stall);
        break;
      case Wait::kWorkStart: edge(node_of_[step.awaited], step.stall, /*from_start=*/true); break;
      case Wait::kWorkEnd: edge(node_of_[step.awaited], step.stall); break;
      case Wait::kOtherCall: edge(return_of_[step.other], step.stall); break;
    }
    return add(NodeKind::kReturn, id.value);
  }

  LaneId lane_of(StepId id) {
    const Step& step = program_.steps[id];
    const Edit edits = edits_[id];
    StreamId stream = step.stream;
    if (step.thread) {
      StreamId& last_own = threads_[step.thread].last_own_stream;
      const Stream& described = program_.trace->streams[stream];
      if (described.kind != StreamKind::kLegacy) {
        last_own = stream;
      } else if (has(edits, Edit::kAsync) && last_own &&
                 program_.trace->streams[last_own].context == described.context) {
        stream = last_own;
      }
    }
    if (has(edits, Edit::kOwnStream))
      return lanes_.beside(stream, Lanes::Side::kThread, step.thread);
    if (!has(edits, Edit::kCopyStream)) return Lanes::main(stream);
    const bool upload = program_.op(step.first_work).direction == Direction::kUpload;
    return lanes_.beside(stream, upload ? Lanes::Side::kUploads : Lanes::Side::kDownloads);
  }

  void add_actions(StepId id, NodeId issuer) {
    const Step& step = program_.steps[id];
    if (step.work_count == 0 && !is_marker(step.kind)) return;
    const Lanes::Action action{.lane = lane_of(id),
                               .barrier = !has(edits_[id], Edit::kNoBarrier),
                               .is_work = step.work_count > 0};
    if (step.work_count == 0 || step.kind == CallKind::kGraphLaunch) {
      edge(issuer, Reason::kIssue);
      lanes_.before(action);
      if (step.kind == CallKind::kStreamWait && step.other)
        edge(marker_of_[step.other], Reason::kEventWait);
      const bool is_callback = step.kind == CallKind::kHostFunction;
      marker_of_[id] = add(is_callback ? NodeKind::kCallback : NodeKind::kMarker, id.value);
      lanes_.after(action, step.work_count == 0 ? marker_of_[id] : add_graph(id));
      return;
    }
    for (const WorkId work : step.work()) {
      const Fence fence =
          has(edits_[id], Edit::kPreloaded) ? Fence::kNone : program_.work[work].fence;
      if (fence != Fence::kNone)
        edge(join_device(id, fence == Fence::kAllStreams), Reason::kLazyLoad);
      edge(issuer, Reason::kIssue);
      lanes_.before(action);
      lanes_.after(action, add_work(work));
    }
  }

  NodeId add_work(WorkId id) {
    const Work& work = program_.work[id];
    const Edit edits = edits_[work.step];
    const bool connection = work.after_reason == Reason::kConnection;
    if (work.after && !(connection && has(edits, Edit::kOwnConnection))) {
      edge(node_of_[work.after], work.after_reason, /*from_start=*/connection);
    }
    // Whether a graph's branches would really run side by side is not known.
    if (estimate_ == Estimate::kLow && has(edits, Edit::kInGraph)) {
      NodeId& chain = threads_[program_.steps[work.step].thread].last_in_graph;
      if (has(edits, Edit::kNoGap)) edge(chain, Reason::kGraphEdge);
      chain = NodeId(graph_.kinds_.size());
    }
    return node_of_[id] = add(NodeKind::kWork, id.value);
  }

  // Returns the join at the graph's end.
  NodeId add_graph(StepId id) {
    const Step& step = program_.steps[id];
    auto next =
        std::ranges::lower_bound(program_.graph_edges, std::pair(step.first_work, WorkId(0)));
    std::vector<bool> followed(step.work_count);
    for (const WorkId work : step.work()) {
      if (next == program_.graph_edges.end() || next->first != work)
        edge(marker_of_[id], Reason::kStreamOrder);
      for (; next != program_.graph_edges.end() && next->first == work; ++next) {
        edge(node_of_[next->second], Reason::kGraphEdge);
        followed[next->second.value - step.first_work.value] = true;
      }
      add_work(work);
    }
    for (const WorkId work : step.work()) {
      if (!followed[work.value - step.first_work.value]) edge(node_of_[work], Reason::kNone);
    }
    return add(NodeKind::kJoin, id.value);
  }

  Graph& graph_;
  const Program& program_;
  const Edits& edits_;
  Estimate estimate_;
  std::vector<StepId> order_;  // empty if it is that of the steps
  std::size_t next_ = 0;
  Lanes lanes_;
  Table<ThreadId, ThreadState> threads_;
  Table<StepId, NodeId> return_of_;
  Table<StepId, NodeId> marker_of_;
  Table<WorkId, NodeId> node_of_;
};

Graph::Graph(const Program& program, const Edits& edits, Estimate estimate)
    : likely_size_(3 * program.steps.size() + program.work.size()),
      wiring_(std::make_unique<Wiring>(*this, program, edits, estimate)) {
  subjects_.reserve(likely_size_);
  kinds_.reserve(likely_size_);
}

Graph::~Graph() = default;

bool Graph::wire_step() {
  edges_.clear();
  edge_ends_.clear();
  return wiring_->add_next_step();
}

}  // namespace streamcheck

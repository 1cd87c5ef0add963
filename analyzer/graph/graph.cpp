#include "analyzer/graph/graph.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analyzer/graph/stream_order.h"

namespace streamcheck {
namespace {

// The order of calls once each run of kAlternated ones takes its streams in turn.
std::vector<HostCallId> issue_order(const Program& program, const Edits& edits) {
  std::vector<HostCallId> order;
  order.reserve(program.calls.size());
  Table<ThreadId, std::vector<HostCallId>> runs(program.trace->threads.size());
  const auto alternate = [&](std::vector<HostCallId>& run) {
    // By how far along its own stream each is, so that streams with unequal shares end together.
    std::map<StreamId, std::pair<double, double>> progress;
    for (const HostCallId id : run) ++progress[program.calls[id].stream].second;
    std::vector<std::pair<double, HostCallId>> turns;
    for (const HostCallId id : run) {
      auto& [done, all] = progress[program.calls[id].stream];
      turns.emplace_back(done++ / all, id);
    }
    std::ranges::sort(turns);
    for (std::size_t i = 0; i < run.size(); ++i) order[run[i].value] = turns[i].second;
    run.clear();
  };
  for (const HostCallId id : program.calls.ids()) {
    order.push_back(id);
    const ThreadId thread = program.calls[id].thread;
    if (has(edits[id], Change::kAlternated)) {
      runs[thread].push_back(id);
    } else if (thread && !runs[thread].empty()) {
      alternate(runs[thread]);
    }
  }
  for (std::vector<HostCallId>& run : runs) alternate(run);
  return order;
}

}  // namespace

class Graph::Wiring {
 public:
  Wiring(Graph& graph, const Program& program, const Edits& edits, Estimate estimate,
         Purpose purpose)
      : graph_(graph),
        program_(program),
        edits_(edits),
        estimate_(estimate),
        purpose_(purpose),
        keeps_data_order_(purpose == Purpose::kTiming && edits.any(kLoosening) &&
                          program.trace->evidence.addresses),
        lanes_(*program.trace, graph.edges_),
        threads_(program.trace->threads.size()),
        return_of_(program.calls.size()),
        marker_of_(program.calls.size()),
        node_of_(program.work.size()),
        issued_(keeps_data_order_ ? program.calls.size() : 0) {
    if (edits_.any(Change::kAlternated)) order_ = issue_order(program_, edits_);
  }

  bool add_next_call() {
    if (next_ == program_.calls.size()) return false;
    add_call(order_.empty() ? HostCallId(next_) : order_[next_]);
    ++next_;
    return true;
  }

 private:
  struct ThreadState {
    NodeId last;
    StreamId last_own_stream;
    NodeId last_in_graph;
  };
  // Where a call's work went, and the end of it all.
  struct Issued {
    LaneId lane;
    NodeId end;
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

  NodeId join_device(HostCallId id, bool holds_later_work = false) {
    const ContextId context = program_.calls[id].context;
    if (!context) return {};
    lanes_.drain(context);
    const NodeId join = add(NodeKind::kJoin, id.value);
    lanes_.joined(context, join, holds_later_work);
    return join;
  }

  void add_call(HostCallId id) {
    const HostCall& call = program_.calls[id];
    if (call.handed_off && !has(edits_[id], Change::kNoHandoff)) {
      for (const HostCallId other : program_.handed_off_by(id))
        edge(return_of_[other], Reason::kHostTime);
      if (call.previous) edge(threads_[call.thread].last, Reason::kNone);
    } else if (call.thread) {
      edge(threads_[call.thread].last, Reason::kHostTime);
    }
    // The other thread begins on one piece of host work when the one before has been taken up.
    const bool off_thread = has(edits_[id], Change::kOffThread);
    if (off_thread) edge(last_off_thread_[call.label], Reason::kOtherThread);
    NodeId last = add(NodeKind::kCall, id.value);
    if (off_thread) last_off_thread_[call.label] = last;

    const Wait wait = wait_after(program_, call, edits_[id]);
    const bool waits_first =
        wait != Wait::kNothing && wait != Wait::kOwnWork && wait != Wait::kWorkStart;
    if (waits_first) last = add_return(id, last, wait);
    if (call.stream && !has(edits_[id], Change::kRemoved)) add_actions(id, last);
    if (!waits_first &&
        (wait != Wait::kNothing || (call.wait == Wait::kNothing && call.tail > 0))) {
      last = add_return(id, last, wait);
    }
    if (keeps_data_order_) last = wait_for_results(id, last);
    if (purpose_ == Purpose::kOrder) last = learn_from_query(id, last);
    return_of_[id] = last;
    if (call.thread) threads_[call.thread].last = last;
  }

  // The host still waits for what it reads next.
  NodeId wait_for_results(HostCallId id, NodeId last) {
    if (has(edits_[id], Change::kReadLater)) return last;
    const std::size_t before = graph_.edges_.size();
    for (const HostUse& use : program_.uses_after(id)) {
      if (use.binds()) edge(node_of_[use.work], Reason::kSync);
    }
    if (graph_.edges_.size() == before) return last;
    edge(last, Reason::kNone);
    return add(graph_[last].kind == NodeKind::kCall ? NodeKind::kReturn : NodeKind::kJoin,
               id.value);
  }

  // As with an event for each hazard. A graph is waited for, and waits, as a whole.
  void wait_for_data(HostCallId id, LaneId lane) {
    const HostCall& call = program_.calls[id];
    const auto kind_of = [&](const HostCall& one) {
      return program_.trace->streams[one.stream].kind;
    };
    HostCallId last;
    for (const Hazard& hazard : program_.hazards_of(call)) {
      const HostCallId other = program_.work[hazard.earlier].call;
      if (!hazard.binds() || issued_[other].lane == lane ||
          has_second_buffer(program_, edits_, hazard) || std::exchange(last, other) == other)
        continue;
      // An event is no quicker than the barrier that it replaces.
      const bool barrier = (kind_of(call) == StreamKind::kLegacy) !=
                           (kind_of(program_.calls[other]) == StreamKind::kLegacy);
      edge(issued_[other].end, barrier ? Reason::kBarrier : Reason::kEventWait);
    }
  }

  NodeId learn_from_query(HostCallId id, NodeId last) {
    const StreamId* stream = program_.finished_queries.find(id);
    if (stream == nullptr) return last;
    if (const HostCallId record = program_.calls[id].other) {
      edge(marker_of_[record], Reason::kSync);
    } else if (*stream) {
      lanes_.drain(Lanes::main(*stream), Reason::kSync);
    }
    edge(last, Reason::kNone);
    return add(NodeKind::kReturn, id.value);
  }

  NodeId add_return(HostCallId id, NodeId entry, Wait wait) {
    add_wait(id, entry, wait);
    return add(NodeKind::kReturn, id.value);
  }

  void wait_for_target(HostCallId id, Reason reason) {
    const HostCallId target = edits_.target(id);
    if (!target) return;
    edge(marker_of_[target], reason);
    for (const WorkId work : program_.calls[target].work()) edge(node_of_[work], reason);
  }

  // The edges of a wait, for the node that is added next.
  void add_wait(HostCallId id, NodeId entry, Wait wait) {
    const HostCall& call = program_.calls[id];
    if (wait != Wait::kNothing && has(edits_[id], Change::kWaitsForOneCall)) {
      edge(entry, Reason::kNone);
      return wait_for_target(id, call.stall);
    }
    const NodeId device = wait == Wait::kDevice ? join_device(id) : NodeId();
    const LaneId lane = wait == Wait::kStream ? lane_of(id) : LaneId();
    if (lane && lanes_.drain_blocking(lane))
      lanes_.joined_blocking(lane, add(NodeKind::kJoin, id.value));
    edge(entry, Reason::kNone);
    switch (wait) {
      case Wait::kNothing: break;
      case Wait::kDevice: edge(device, call.stall); break;
      case Wait::kStream: lanes_.drain(lane, call.stall); break;
      case Wait::kEvent: edge(marker_of_[call.other], call.stall); break;
      case Wait::kOwnWork:
        for (const WorkId work : call.work()) edge(node_of_[work], call.stall);
        break;
      case Wait::kWorkStart: edge(node_of_[call.awaited], call.stall, /*from_start=*/true); break;
      case Wait::kWorkEnd: edge(node_of_[call.awaited], call.stall); break;
      case Wait::kOtherCall: edge(return_of_[call.other], call.stall); break;
    }
  }

  LaneId lane_of(HostCallId id) {
    const HostCall& call = program_.calls[id];
    const Change changes = edits_[id];
    StreamId stream = call.stream;
    if (call.thread) {
      StreamId& last_own = threads_[call.thread].last_own_stream;
      const Stream& described = program_.trace->streams[stream];
      if (described.kind != StreamKind::kLegacy) {
        last_own = stream;
      } else if (has(changes, Change::kOnStreamOf) && edits_.target(id)) {
        stream = program_.calls[edits_.target(id)].stream;
      } else if (has(changes, Change::kAsync) && last_own &&
                 program_.trace->streams[last_own].context == described.context) {
        stream = last_own;
      }
    }
    if (has(changes, Change::kOwnStream))
      return lanes_.beside(stream, Lanes::Side::kThread, call.thread.value);
    if (!has(changes, Change::kCopyStream)) {
      const int branch =
          has(changes, Change::kBranched) ? program_.work[call.first_work].branch : 0;
      return branch > 0 ? lanes_.beside(stream, Lanes::Side::kBranch, branch) : Lanes::main(stream);
    }
    // An event moves only with the download that it follows.
    const bool upload =
        call.work_count > 0 && program_.op(call.first_work).direction == Direction::kUpload;
    return lanes_.beside(stream, upload ? Lanes::Side::kUploads : Lanes::Side::kDownloads);
  }

  void add_actions(HostCallId id, NodeId issuer) {
    const HostCall& call = program_.calls[id];
    if (call.work_count == 0 && !is_marker(call.kind)) return;
    const Lanes::Action action{.lane = lane_of(id),
                               .barrier = !has(edits_[id], Change::kNoBarrier),
                               .is_work = call.work_count > 0,
                               .branched = has(edits_[id], Change::kBranched)};
    if (call.work_count == 0 || call.kind == CallKind::kGraphLaunch) {
      if (keeps_data_order_ && call.work_count > 0) wait_for_data(id, action.lane);
      edge(issuer, Reason::kIssue);
      lanes_.before(action);
      if (call.kind == CallKind::kStreamWait && has(edits_[id], Change::kWaitsForOneCall)) {
        wait_for_target(id, Reason::kEventWait);
      } else if (call.kind == CallKind::kStreamWait && call.other) {
        edge(marker_of_[call.other], Reason::kEventWait);
      }
      const bool is_callback = call.kind == CallKind::kHostFunction;
      marker_of_[id] = add(is_callback ? NodeKind::kCallback : NodeKind::kMarker, id.value);
      finish(id, action, call.work_count == 0 ? marker_of_[id] : add_graph(id));
      return;
    }
    for (const WorkId work : call.work()) {
      const Fence fence =
          has(edits_[id], Change::kPreloaded) ? Fence::kNone : program_.work[work].fence;
      if (fence != Fence::kNone)
        edge(join_device(id, fence == Fence::kAllStreams), Reason::kLazyLoad);
      if (keeps_data_order_ && work == call.first_work) wait_for_data(id, action.lane);
      edge(issuer, Reason::kIssue);
      lanes_.before(action);
      finish(id, action, add_work(work));
    }
  }

  void finish(HostCallId id, const Lanes::Action& action, NodeId end) {
    lanes_.after(action, end);
    if (keeps_data_order_) issued_[id] = {action.lane, end};
  }

  NodeId add_work(WorkId id) {
    const Work& work = program_.work[id];
    const Change changes = edits_[work.call];
    const bool connection = work.after_reason == Reason::kConnection;
    if (work.after && !(connection && has(changes, Change::kOwnConnection))) {
      edge(node_of_[work.after], work.after_reason, /*from_start=*/connection);
    }
    // Whether a graph's branches would really run side by side is not known.
    if (estimate_ == Estimate::kLow && has(changes, Change::kInGraph)) {
      NodeId& chain = threads_[program_.calls[work.call].thread].last_in_graph;
      if (has(changes, Change::kNoGap)) edge(chain, Reason::kGraphEdge);
      chain = NodeId(graph_.kinds_.size());
    }
    return node_of_[id] = add(NodeKind::kWork, id.value);
  }

  // Returns the join at the graph's end.
  NodeId add_graph(HostCallId id) {
    if (has(edits_[id], Change::kGraphBranched)) return add_branches(id);
    const HostCall& call = program_.calls[id];
    auto next =
        std::ranges::lower_bound(program_.graph_edges, std::pair(call.first_work, WorkId(0)));
    std::vector<bool> followed(call.work_count);
    for (const WorkId work : call.work()) {
      if (next == program_.graph_edges.end() || next->first != work)
        edge(marker_of_[id], Reason::kStreamOrder);
      for (; next != program_.graph_edges.end() && next->first == work; ++next) {
        edge(node_of_[next->second], Reason::kGraphEdge);
        followed[next->second.value - call.first_work.value] = true;
      }
      add_work(work);
    }
    for (const WorkId work : call.work()) {
      if (!followed[work.value - call.first_work.value]) edge(node_of_[work], Reason::kNone);
    }
    return add(NodeKind::kJoin, id.value);
  }

  NodeId add_branches(HostCallId id) {
    const HostCall& call = program_.calls[id];
    std::span<const Hazard> hazards = program_.hazards_of(call);
    std::map<int, NodeId> tails;
    for (const WorkId work : call.work()) {
      NodeId& tail = tails[program_.work[work].branch];
      edge(tail ? tail : marker_of_[id], tail ? Reason::kGraphEdge : Reason::kStreamOrder);
      for (; !hazards.empty() && hazards[0].later == work; hazards = hazards.subspan(1)) {
        if (keeps_data_order_ && hazards[0].binds() && hazards[0].earlier >= call.first_work)
          edge(node_of_[hazards[0].earlier], Reason::kGraphEdge);
      }
      tail = add_work(work);
    }
    for (const auto& [branch, tail] : tails) edge(tail, Reason::kNone);
    return add(NodeKind::kJoin, id.value);
  }

  Graph& graph_;
  const Program& program_;
  const Edits& edits_;
  Estimate estimate_;
  Purpose purpose_;
  bool keeps_data_order_;
  std::vector<HostCallId> order_;  // empty if it is that of the calls
  std::size_t next_ = 0;
  Lanes lanes_;
  Table<ThreadId, ThreadState> threads_;
  Table<HostCallId, NodeId> return_of_;
  Table<HostCallId, NodeId> marker_of_;
  Table<WorkId, NodeId> node_of_;
  Table<HostCallId, Issued> issued_;
  std::map<LabelId, NodeId> last_off_thread_;
};

Graph::Graph(const Program& program, const Edits& edits, Estimate estimate, Purpose purpose)
    : likely_size_(3 * program.calls.size() + program.work.size()),
      wiring_(std::make_unique<Wiring>(*this, program, edits, estimate, purpose)) {
  subjects_.reserve(likely_size_);
  kinds_.reserve(likely_size_);
}

Graph::~Graph() = default;

bool Graph::wire_call() {
  edges_.clear();
  edge_ends_.clear();
  return wiring_->add_next_call();
}

}  // namespace streamcheck

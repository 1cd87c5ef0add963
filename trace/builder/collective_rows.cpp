#include "trace/builder/collective_rows.h"

#include <algorithm>
#include <set>
#include <span>
#include <tuple>

namespace streamcheck {
namespace {

struct Launch {
  CallId call{};
  OpId op{};
  bool pending = false;
};

Collective collective_of(const CollectiveRow& row, ProcessId process) {
  return {.start = row.start,
          .process = process,
          .kind = row.kind,
          .bytes = std::max<Int>(0, row.bytes),
          .peer = row.peer,
          .communicator = row.communicator,
          .sequence = row.sequence};
}

// Those of NCCL's kernels, whether they ran, were only captured, or never ended. By call.
std::vector<Launch> find_launches(const Trace& trace, const std::vector<MissingKernel>& missing,
                                  const std::map<StackId, NameId>& launched) {
  const auto is_nccl = [&](NameId kernel) { return trace.names[kernel].starts_with("nccl"); };
  const auto launches_nccl = [&](CallId id) {
    const auto kernel = launched.find(trace.calls[id].stack);
    return kernel != launched.end() && is_nccl(kernel->second);
  };
  std::vector<Launch> launches;
  for (const OpId id : trace.ops.ids()) {
    const Operation& op = trace.ops[id];
    if (op.shape && op.call && trace.calls[op.call].kind == CallKind::kLaunch &&
        is_nccl(trace.shapes[op.shape].name))
      launches.push_back({op.call, id});
  }
  for (const auto& [call, finished] : missing) {
    if (launches_nccl(call)) launches.push_back({call, {}, !finished});
  }
  for (const CallId id : trace.calls.ids()) {
    const Call& call = trace.calls[id];
    if (call.kind == CallKind::kLaunch && call.outcome == Outcome::kCaptured && launches_nccl(id))
      launches.push_back({id});
  }
  std::ranges::stable_sort(launches, {}, &Launch::call);
  return launches;
}

// A thread's calls up to the end of a group, and the kernels that NCCL made of them.
class Group {
 public:
  bool is_empty() const { return calls_.empty(); }
  void add(const Launch& launch) { launches_.push_back(launch); }
  void add(const Collective& call, Trace& trace) {
    if (!launches_.empty()) close(trace);
    calls_.push_back(call);
  }

  // There is a kernel for each communicator; or, where one thread drives several GPUs, for each of
  // those.
  void close(Trace& trace) {
    std::vector<std::vector<Collective>> parts;
    for (const Collective& call : calls_) {
      const auto same = std::ranges::find(parts, call.communicator,
                                          [](const auto& part) { return part[0].communicator; });
      (same != parts.end() ? *same : parts.emplace_back()).push_back(call);
    }
    if (parts.size() == 1 && launches_.size() > 1 && calls_.size() % launches_.size() == 0) {
      parts.assign(launches_.size(), {});
      for (std::size_t i = 0; i < calls_.size(); ++i)
        parts[i * parts.size() / calls_.size()].push_back(calls_[i]);
    }
    // A communicator of one rank launches nothing.
    const std::size_t unused = parts.size() - std::min(parts.size(), launches_.size());
    for (std::size_t i = launches_.empty() ? 0 : unused; i < parts.size(); ++i)
      add_part(parts[i], launches_.empty() ? nullptr : &launches_[i - unused], trace);
    *this = {};
  }

 private:
  // With no launch, the thread was still inside NCCL, or inside the group.
  static void add_part(std::vector<Collective>& calls, const Launch* launch, Trace& trace) {
    // An all-to-all is made of sends and receives, and nothing else sends to its own rank.
    const auto& known = trace.processes[calls[0].process].communicators;
    const auto own = calls[0].communicator ? known.find(*calls[0].communicator) : known.end();
    if (own != known.end() && std::ranges::count(calls, own->second.rank, &Collective::peer) > 0) {
      Collective all{.start = calls[0].start,
                     .process = calls[0].process,
                     .kind = CollectiveKind::kAllToAll,
                     .communicator = calls[0].communicator};
      for (const Collective& call : calls) all.bytes = std::max(all.bytes, call.bytes);
      calls = {all};
    }
    for (Collective& call : calls) {
      const Process& process = trace.processes[call.process];
      const bool was_cut = process.truncated || !process.setting(kCaptureEnd).empty();
      call.pending = launch != nullptr ? launch->pending : was_cut;
      if (launch != nullptr) {
        call.op = launch->op;
        call.site = trace.site_of(trace.calls[launch->call]);
      }
      trace.collectives.push_back(call);
    }
  }

  std::vector<Collective> calls_;
  std::vector<Launch> launches_;
};

// A process counts the calls for all of its GPUs together.
void forget_shared_counts(Trace& trace) {
  std::map<std::pair<ProcessId, MaybeInt>, std::set<DeviceId>> devices;
  for (const Collective& one : trace.collectives) {
    if (one.op)
      devices[{one.process, one.communicator}].insert(trace.device_of(trace.ops[one.op].stream));
  }
  for (Collective& one : trace.collectives) {
    if (devices[{one.process, one.communicator}].size() > 1) one.sequence = one.peer = std::nullopt;
  }
}

}  // namespace

void CollectiveRows::finish(Trace& trace, const Links& links, const Topology::FinalIds& ids,
                            const std::vector<MissingKernel>& missing,
                            const std::map<StackId, NameId>& launched) && {
  for (const CommunicatorRow& row : communicators_) {
    if (const auto process = ids.processes.find(row.process); process != ids.processes.end())
      trace.processes[process->second].communicators[row.communicator] = {row.ranks, row.rank};
  }
  std::map<std::pair<ProcessId, std::uint32_t>, const CollectiveRow*> described;
  for (const auto& [key, row] : of_kernels_) {
    if (const auto process = ids.processes.find(key.first); process != ids.processes.end())
      described[{process->second, key.second}] = &row;
  }
  for (const OpId id : trace.ops.ids()) {
    if (described.empty()) break;
    const Operation& op = trace.ops[id];
    if (!op.shape || !trace.shapes[op.shape].communication) continue;
    const auto row = described.find({trace.process_of(op.stream), links.op_correlations[id]});
    if (row == described.end()) continue;
    Collective& one = trace.collectives.emplace_back(collective_of(*row->second, row->first.first));
    one.start = op.start;
    one.op = id;
  }
  if (calls_.empty()) return;

  for (auto& [row, thread] : calls_) thread = ids.threads[thread];
  std::ranges::sort(calls_, {}, [](const auto& call) {
    return std::pair(std::pair(call.first.start, call.second), call.first.columns());
  });
  Table<ThreadId, Group> groups(trace.threads.size());
  Table<ProcessId, ThreadId> last_caller(trace.processes.size());
  auto next = calls_.begin();
  const auto take_calls = [&](Ns until) {
    for (; next != calls_.end() && next->first.start <= until; ++next) {
      const ProcessId process = trace.threads[next->second].process;
      const auto& known = trace.processes[process].communicators;
      const auto own = known.find(next->first.communicator.value_or(0));
      // These launch nothing.
      if ((own != known.end() && own->second.ranks == 1) ||
          (next->first.bytes == 0 && !next->first.peer))
        continue;
      groups[next->second].add(collective_of(next->first, process), trace);
      last_caller[process] = next->second;
    }
  };
  for (const Launch& launch : find_launches(trace, missing, launched)) {
    const Call& call = trace.calls[launch.call];
    take_calls(call.start);
    // A communicator that does not block launches from a thread of NCCL's.
    const ThreadId thread = groups[call.thread].is_empty()
                                ? last_caller[trace.threads[call.thread].process]
                                : call.thread;
    if (thread) groups[thread].add(launch);
  }
  take_calls(calls_.back().first.start);
  for (Group& group : groups) group.close(trace);
  std::ranges::stable_sort(trace.collectives, {}, &Collective::start);
  forget_shared_counts(trace);
}

}  // namespace streamcheck

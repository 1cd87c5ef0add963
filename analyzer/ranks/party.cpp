#include "analyzer/ranks/party.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/statistics.h"

namespace streamcheck {
namespace {

class LaneFinder {
 public:
  LaneFinder(const Program& program, const std::multimap<OpId, const Collective*>& described,
             std::span<const WorkId> work)
      : program_(program), trace_(*program.trace), described_(described) {
    for (const WorkId id : work) streams_[kind_by_name(id)].insert(program.op(id).stream);
  }

  // Returns its kind.
  CollectiveKind add(WorkId id, std::uint32_t exchange) {
    const Operation& op = program_.op(id);
    const Process& process = trace_.processes[trace_.process_of(op.stream)];
    const auto [first, last] = described_.equal_range(program_.work[id].op);
    const auto put = [&](const Lane::Key& key, Int members, MaybeInt number) {
      Lane& lane = lanes_[{key, trace_.device_of(op.stream), number.has_value()}];
      lane.key = key;
      lane.members = members;
      if (!lane.exchanges.empty() && lane.exchanges.back() == exchange && !number) return;
      lane.exchanges.push_back(exchange);
      if (number) lane.numbers.push_back(*number);
    };
    for (auto entry = first; entry != last && entry->second->communicator; ++entry) {
      const Collective& one = *entry->second;
      const auto known = process.communicators.find(*one.communicator);
      const Communicator own = known != process.communicators.end()
                                   ? known->second
                                   : Communicator{0, process.rank.value_or(-1)};
      Lane::Key key{.named = true, .group = *one.communicator};
      if (!is_point_to_point(one.kind)) {
        put(key, own.ranks, one.sequence);
      } else if (one.peer >= 0 && own.rank >= 0) {
        std::tie(key.from, key.to) = one.kind == CollectiveKind::kSend
                                         ? std::pair(own.rank, *one.peer)
                                         : std::pair(*one.peer, own.rank);
        put(key, 2, one.sequence);
      }
    }
    if (first == last || !first->second->communicator) {
      const std::set<StreamId>& streams = streams_.at(kind_by_name(id));
      const Int place = std::distance(streams.begin(), streams.find(op.stream));
      put({.group = place * std::ssize(spellings(CollectiveKind{})) +
                    static_cast<Int>(kind_by_name(id))},
          0, {});
    }
    return first != last ? first->second->kind : kind_by_name(id);
  }

  std::vector<Lane> finish() && {
    std::vector<Lane> lanes;
    lanes.reserve(lanes_.size());
    for (auto& [key, lane] : lanes_) lanes.push_back(std::move(lane));
    return lanes;
  }

 private:
  CollectiveKind kind_by_name(WorkId id) {
    const NameId name = trace_.shapes[program_.op(id).shape].name;
    const auto [known, is_new] = kinds_.try_emplace(name);
    if (is_new) known->second = collective_named(trace_.names[name]);
    return known->second;
  }

  const Program& program_;
  const Trace& trace_;
  const std::multimap<OpId, const Collective*>& described_;
  std::map<NameId, CollectiveKind> kinds_;
  std::map<CollectiveKind, std::set<StreamId>> streams_;
  std::map<std::tuple<Lane::Key, DeviceId, bool>, Lane> lanes_;
};

void add_cuts(const Model& model, const Loop* loop, std::span<const WorkId> work, Party& party) {
  const Program& program = model.program;
  const auto last_before = [&](HostCallId call) {
    const auto after =
        std::ranges::lower_bound(work, call, {}, [&](WorkId id) { return program.work[id].call; });
    return static_cast<std::uint32_t>(after - work.begin()) - 1;  // or the origin
  };
  if (loop == nullptr) {
    party.cuts = {0, static_cast<std::uint32_t>(work.size() - 1)};
  } else {
    // Ranks start at different times, which is no lateness in a loop that goes on for long.
    Int first = loop->warm_up;
    while (loop->count() >= model.calibration().fewest_steps && first < loop->count() &&
           last_before(loop->firsts[first]) == Outline::kOrigin)
      ++first;
    for (const HostCallId call : loop->firsts | std::views::drop(first))
      party.cuts.push_back(last_before(call));
    party.steps = static_cast<double>(std::max<Int>(1, loop->count() - first));
  }
  party.cuts.erase(std::ranges::unique(party.cuts).begin(), party.cuts.end());
  if (party.cuts.size() < 2) return party.cuts.clear();
  WorkId id = party.cuts.front() == Outline::kOrigin ? WorkId(0) : work[party.cuts.front()];
  for (; id < work[party.cuts.back()]; ++id.value) {
    if (program.op(id).shape && !program.communicates(id))
      party.computing += program.work[id].length();
  }
  party.computing = scaled(party.computing, 1 / party.steps);
}

}  // namespace

std::vector<ProcessId> ranks_apart(const Trace& trace) {
  if (trace.processes.size() < 2) return {};
  Table<ProcessId, bool> works(trace.processes.size());
  Table<ProcessId, bool> communicates(trace.processes.size());
  for (const Operation& op : trace.ops) {
    works[trace.process_of(op.stream)] = true;
    if (op.shape && trace.shapes[op.shape].communication)
      communicates[trace.process_of(op.stream)] = true;
  }
  std::vector<ProcessId> apart;
  if (std::count(communicates.begin(), communicates.end(), true) > 1)
    std::ranges::copy_if(works.ids(), std::back_inserter(apart),
                         [&](ProcessId id) -> bool { return works[id]; });
  return apart;
}

std::vector<WorkId> exchanged_work(const Program& program) {
  std::vector<WorkId> work;
  if (std::ranges::any_of(program.trace->shapes, &Shape::communication)) {
    std::ranges::copy_if(program.work.ids(), std::back_inserter(work),
                         [&](WorkId id) { return program.communicates(id); });
  }
  return work;
}

std::optional<Party> find_party(const Model& model, const Window& window, const Loops& loops) {
  const std::vector<WorkId> work = exchanged_work(model.program);
  if (work.empty()) return std::nullopt;
  const Trace& trace = model.trace();
  const StreamId stream = model.program.op(work.front()).stream;
  const ProcessId process = trace.process_of(stream);
  std::multimap<OpId, const Collective*> described;
  for (const Collective& one : trace.collectives) {
    if (one.process == process) described.emplace(one.op, &one);
  }
  Party party{.pid = trace.processes[process].pid,
              .rank = trace.processes[process].rank,
              .gpu = trace.devices[trace.device_of(stream)].uuid,
              .origin = trace.origin + window.spans.front().start,
              .dated = trace.origin != 0};
  LaneFinder lanes(model.program, described, work);
  for (const WorkId id : work) {
    const Operation& op = model.program.op(id);
    party.kinds.push_back(lanes.add(id, party.exchanges.size()));
    party.exchanges.push_back({trace.origin + op.start, trace.origin + op.end});
  }
  party.lanes = std::move(lanes).finish();
  add_cuts(model, loops.main_loop(), work, party);
  return party;
}

}  // namespace streamcheck

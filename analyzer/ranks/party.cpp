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

}  // namespace

std::vector<std::vector<WorkId>> exchanged_work(const Program& program) {
  if (std::ranges::none_of(program.trace->shapes, &Shape::communication)) return {};
  std::vector<std::vector<WorkId>> work(program.trace->processes.size());
  for (const WorkId id : program.work.ids()) {
    if (program.communicates(id))
      work[program.trace->process_of(program.op(id).stream).value].push_back(id);
  }
  std::erase_if(work, [](const std::vector<WorkId>& one) { return one.empty(); });
  return work;
}

std::vector<Party> find_parties(const Model& model, const Window& window) {
  const Trace& trace = model.trace();
  std::multimap<OpId, const Collective*> described;
  for (const Collective& one : trace.collectives) described.emplace(one.op, &one);
  std::vector<Party> parties;
  for (const std::vector<WorkId>& work : exchanged_work(model.program)) {
    const StreamId stream = model.program.op(work.front()).stream;
    const Process& process = trace.processes[trace.process_of(stream)];
    Party party{.pid = process.pid,
                .rank = process.rank,
                .gpu = trace.origin != 0 ? trace.devices[trace.device_of(stream)].uuid : "",
                .origin = trace.origin + window.spans.front().start};
    LaneFinder lanes(model.program, described, work);
    for (const WorkId id : work) {
      const Operation& op = model.program.op(id);
      party.kinds.push_back(lanes.add(id, party.exchanges.size()));
      party.exchanges.push_back({trace.origin + op.start, trace.origin + op.end});
    }
    party.lanes = std::move(lanes).finish();
    parties.push_back(std::move(party));
  }
  return parties;
}

void add_cuts(const Model& model, const Loops& loops, std::span<Party> parties) {
  const Program& program = model.program;
  const Loop* loop = loops.main_loop();
  const std::vector<std::vector<WorkId>> work = exchanged_work(program);
  for (std::size_t i = 0; i < parties.size(); ++i) {
    Party& party = parties[i];
    const auto last_before = [&](HostCallId call) {
      const auto after = std::ranges::lower_bound(work[i], call, {},
                                                  [&](WorkId id) { return program.work[id].call; });
      return static_cast<std::uint32_t>(after - work[i].begin()) - 1;  // or the origin
    };
    if (loop == nullptr) {
      party.cuts = {0, static_cast<std::uint32_t>(work[i].size() - 1)};
    } else {
      // Ranks start at different times, which is no lateness in a loop that goes on for long.
      Int first = loop->warm_up;
      while (loop->count() >= model.calibration().fewest_steps && first < loop->count() &&
             last_before(loop->firsts[first]) == Outline::kOrigin)
        ++first;
      for (const HostCallId call : loop->firsts | std::views::drop(first))
        party.cuts.push_back(last_before(call));
      party.steps = static_cast<double>(loop->count() - first);
    }
    party.cuts.erase(std::ranges::unique(party.cuts).begin(), party.cuts.end());
    if (party.cuts.size() < 2) {
      party.cuts.clear();
      continue;
    }
    const ProcessId process = model.trace().process_of(program.op(work[i].front()).stream);
    WorkId id = party.cuts.front() == Outline::kOrigin ? WorkId(0) : work[i][party.cuts.front()];
    for (; id < work[i][party.cuts.back()]; ++id.value) {
      const Operation& op = program.op(id);
      if (op.shape && !program.communicates(id) && model.trace().process_of(op.stream) == process)
        party.computing += model.length_alone(id);
    }
    party.computing = scaled(party.computing, 1 / party.steps);
  }
}

}  // namespace streamcheck

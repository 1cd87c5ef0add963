#include "analyzer/data/data.h"

#include <algorithm>

namespace streamcheck {
namespace {

// A library clears its own memory on a stream that it has for nothing else, and does not wait.
Table<StreamId, bool> clearing_streams(const Program& program) {
  const Trace& trace = *program.trace;
  Table<StreamId, bool> clears(trace.streams.size(), true);
  for (const Work& work : program.work) {
    const SiteId site = program.label(program.calls[work.call]).site;
    if (trace.ops[work.op].kind != OpKind::kMemset || !site || trace.sites[site].library.empty())
      clears[trace.ops[work.op].stream] = false;
  }
  return clears;
}

}  // namespace

std::optional<bool> have_same_bytes(const Program& program, WorkId a, WorkId b) {
  const Hash* first = program.trace->memory.hashes.find(program.work[a].op);
  const Hash* second = program.trace->memory.hashes.find(program.work[b].op);
  if (first == nullptr || second == nullptr || program.op(a).bytes != program.op(b).bytes)
    return std::nullopt;
  if (first->sample != second->sample) return false;
  if (!first->whole || !second->whole) return std::nullopt;
  return first->whole == second->whole;
}

Data follow_data(Program& program, const Window& window, const Resources& resources) {
  const Order order(program, Edits(program.calls.size()));
  if (!order.complete()) return {};
  Data data{.known = true, .accesses = find_accesses(program)};
  const Successors successors = find_hazards(program, data);
  // The calls that order two pieces of work may lie outside the window.
  const auto is_cut_off = [&](WorkId earlier, WorkId later) {
    const auto skipped = [&](WorkId id) { return program.op(id).end - program.work[id].end; };
    return !program.calls[program.work[earlier].call].label ||
           !program.calls[program.work[later].call].label || skipped(earlier) != skipped(later);
  };
  for (Hazard& hazard : program.hazards)
    hazard.ordered = order.precedes(hazard.earlier, hazard.later);
  const Table<StreamId, bool> clears = clearing_streams(program);
  std::erase_if(program.hazards, [&](const Hazard& hazard) {
    // The driver has read a pageable source when the call returns.
    const Access& first = data.accesses[hazard.earlier_access];
    const bool staged = first.on_host && !first.writes && !first.allocation;
    return !hazard.ordered && (staged || clears[program.op(hazard.earlier).stream] ||
                               is_cut_off(hazard.earlier, hazard.later));
  });
  find_host_uses(program, window, order, successors, data);
  std::erase_if(data.unguarded, [&](const HostUse& use) {
    return use.writes && is_cut_off(use.work, successors.at(use.work));
  });
  find_branches(program, resources, data);
  return data;
}

}  // namespace streamcheck

#include "analyzer/data/data.h"

#include <algorithm>

namespace streamcheck {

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
  std::erase_if(program.hazards, [&](const Hazard& hazard) {
    return !hazard.ordered && is_cut_off(hazard.earlier, hazard.later);
  });
  find_host_uses(program, window, order, successors, data);
  std::erase_if(data.unguarded, [&](const HostUse& use) {
    return use.writes && is_cut_off(use.work, successors.at(use.work));
  });
  find_branches(program, resources, data);
  return data;
}

}  // namespace streamcheck

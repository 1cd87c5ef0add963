#include <algorithm>
#include <map>

#include "analyzer/replay/precedence.h"
#include "analyzer/replay/replay.h"

namespace streamcheck {

Ns floor_of(const Model& model, const Edits& edits) {
  const Program& program = model.program;
  const Edits unedited(program.calls.size());
  const std::array costs{Costs(model, edits, {.estimate = Estimate::kLow}),
                         Costs(model, edits, {.estimate = Estimate::kHigh}),
                         Costs(model, unedited, {.estimate = Estimate::kLow}),
                         Costs(model, unedited, {.estimate = Estimate::kHigh})};
  Table<ResourceId, double> loads(model.resources.all().size());
  Table<StreamId, std::map<ThreadId, Ns>> chains(model.trace().streams.size());
  Ns floor = 0;
  for (const WorkId id : program.work.ids()) {
    const HostCallId issuer = program.work[id].call;
    if (has(edits[issuer], Change::kRemoved)) continue;
    Ns length = program.length;
    for (const Costs& one : costs)
      length = std::min(length, one.length({id.value, NodeKind::kWork}));
    const Operation& op = program.op(id);
    const Demand demand = model.resources.demand(op);
    // The replay rounds each time to a nanosecond.
    length = std::max<Ns>(0, length - 1);
    loads[demand.resource] += static_cast<double>(length) * demand.filled / kWhole;
    const HostCall& call = program.calls[issuer];
    const bool chained = op.kind == OpKind::kKernel && call.kind != CallKind::kGraphLaunch &&
                         !has(edits[issuer], Change::kCopyStream) &&
                         (!has(edits[issuer], Change::kBranched) || program.work[id].branch == 0);
    floor = std::max(floor, chained ? chains[op.stream][call.thread] += length : length);
  }
  for (const double load : loads) floor = std::max(floor, static_cast<Ns>(load));
  return floor;
}

}  // namespace streamcheck

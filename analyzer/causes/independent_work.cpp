// The form of single-stream in which chains of kernels that need nothing of each other take turns.

#include <algorithm>
#include <iterator>

#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostNamed = 3;

// The graph's longest node that moves has the line to change.
Suspect graph_suspect(const Model& model, HostCallId launch) {
  const Program& program = model.program;
  Suspect suspect{launch, Change::kGraphBranched};
  Ns longest = -1;
  for (const WorkId id : program.calls[launch].work()) {
    const Work& node = program.work[id];
    if (node.branch == 0) continue;
    suspect.cost += node.length();
    if (node.length() <= longest) continue;
    longest = node.length();
    suspect.site = site_of(model, id);
  }
  return suspect;
}

void add_calls(const Model& model, const Split& split, std::vector<Suspect>& suspects) {
  const Program& program = model.program;
  const auto branch = [&](HostCallId id) {
    return program.work[program.calls[id].first_work].branch;
  };
  const HostCallId first_moved = *std::ranges::find_if(split.calls, branch);
  for (const HostCallId id : split.calls) {
    const HostCall& call = program.calls[id];
    Suspect& suspect = suspects.emplace_back(Suspect{id, Change::kBranched});
    if (branch(id) == 0) suspect.part_of = first_moved;
    for (const WorkId work : call.work())
      suspect.cost += branch(id) != 0 ? program.work[work].length() : 0;
    const bool needs_event =
        std::ranges::any_of(program.hazards_of(call), [&](const Hazard& hazard) {
          return hazard.binds() &&
                 hazard.earlier >= program.calls[split.calls.front()].first_work &&
                 program.work[hazard.earlier].branch != branch(id);
        });
    if (needs_event)
      suspect.edit = Edit::costs_more(model.calibration().usual_call, Change::kBranched);
  }
}

std::vector<Suspect> find(const Model& model) {
  std::vector<Suspect> suspects;
  for (const Split& split : model.data.splits) {
    split.within_graph ? suspects.push_back(graph_suspect(model, split.calls.front()))
                       : add_calls(model, split, suspects);
  }
  std::ranges::sort(suspects, {}, &Suspect::call);
  return suspects;
}

// The longest work of each chain around this one, up to where a branch comes round again.
std::vector<WorkId> side_by_side(const Program& program, const std::vector<WorkId>& row,
                                 std::size_t at) {
  while (at > 0 && program.work[row[at]].branch != 0) --at;
  std::vector<WorkId> longest;
  const auto branch = [&](WorkId id) { return program.work[id].branch; };
  for (const WorkId id : row | std::views::drop(at)) {
    if (std::ranges::find(longest, branch(id), branch) == longest.end()) longest.push_back(id);
    if (branch(longest.back()) != branch(id)) break;
    if (program.work[id].length() > program.work[longest.back()].length()) longest.back() = id;
  }
  return longest;
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  const Program& program = model.program;
  const Split& split = *std::ranges::find_if(model.data.splits, [&](const Split& one) {
    return std::ranges::binary_search(one.calls, found.worst);
  });
  std::vector<WorkId> row;
  for (const HostCallId id : split.calls)
    std::ranges::copy(program.calls[id].work(), std::back_inserter(row));
  // At the start of a row, which chain is the main one is not settled yet.
  std::size_t moved = row.size() / 2;
  while (program.work[row[moved]].branch == 0) moved = (moved + 1) % row.size();
  const std::vector<WorkId> chains = side_by_side(program, row, moved);
  const Int count = std::max<Int>(2, std::ssize(chains));
  const bool of_graphs = !split.within_graph && found.call().kind == CallKind::kGraphLaunch;
  const std::string what = count_text(count, of_graphs ? "graph" : "chain of kernels",
                                      of_graphs ? "graphs" : "chains of kernels");

  Advice advice{
      .headline = {"{} that could run side by side took turns in one {}",
                   {what, split.within_graph ? "graph" : "stream"}},
      .evidence = {Remark{"None uses a buffer that another writes, and they leave SMs idle."}},
      .check = "no chain may read or write what another writes"};
  for (const WorkId id : chains | std::views::take(kMostNamed)) {
    advice.evidence.emplace_back(Remark{
        id == chains.front() ? "One has {}, at {}." : "Another has {}, at {}.",
        {work_fact(model, id), moment_text(program.work[id].start, program.work[id].length())}});
  }
  if (split.within_graph) {
    advice.fix = fix_text(
        found, Remedy::kBranchOnSideStreams,
        "capture each chain on a stream of its own, so that the graph has branches. Fork with "
        "an event recorded before the first chain, and join with one recorded after each");
  } else {
    advice.fix = fix_text(
        found, Remedy::kBranchOnSideStreams,
        fmt::format(
            "issue each of the {} on a stream of its own, the same one in every step. "
            "Make those wait for an event recorded before the chains, and the old stream for one "
            "recorded after each",
            what));
  }
  const Site* site = site_of(model, found.call());
  if (split.within_graph ||
      (site != nullptr && !fix_in_own_terms(*site, Remedy::kBranchOnSideStreams).empty()))
    advice.guards = {Guard::kEvent};
  return advice;
}

}  // namespace

extern const Cause kIndependentWork{.name = "single-stream",
                                    .grouping = Grouping::kWhole,
                                    .recurrence = Recurrence::kInLoopsIfAny,
                                    .find = find,
                                    .advise = advise,
                                    .is_rewrite = true,
                                    .removes_order = true};

}  // namespace streamcheck

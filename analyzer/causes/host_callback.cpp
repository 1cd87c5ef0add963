#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  std::vector<Suspect> suspects;
  for (const auto& [call, callback] : model.program.callbacks)
    suspects.push_back({call, Change::kRemoved, callback.length});
  return suspects;
}

Advice advise(const Case& found) {
  std::vector<Fact> evidence;
  if (const WorkId held = most_delayed(found, Reason::kCallback))
    evidence.emplace_back(held_work(found.model, held));
  evidence.emplace_back(
      Remark{"They took about {} each, and run one at a time whatever their stream.",
             {duration_text(found.cost / found.calls)}});
  return {
      .headline = {"streams waited for {}", {count_text(found.calls, "host function")}},
      .evidence = std::move(evidence),
      .fix =
          "have the host function only wake a worker thread, or let that thread wait on an event",
      .check = "later work in the stream must not need the function's result",
      .caveat = "the CPU still has the function's work to do",
      .doubt = {"a recording does not see what a host function reads and writes"},
      .inferred = true};
}

}  // namespace

extern const Cause kHostCallback{.name = "host-callback",
                                 .grouping = Grouping::kByLine,
                                 .recurrence = Recurrence::kIfRepeated,
                                 .find = find,
                                 .advise = advise,
                                 .removes_order = true};

}  // namespace streamcheck

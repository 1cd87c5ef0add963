#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  std::vector<Suspect> suspects;
  for (const auto& [step, callback] : model.program.callbacks)
    suspects.push_back({step, Edit::kRemoved, callback.length});
  return suspects;
}

Advice advise(const Case& found) {
  const WorkId held = most_delayed(found, Reason::kCallback);
  return {
      .headline = fmt::format("streams waited for {}", count_text(found.calls, "host function")),
      .evidence =
          fmt::format("{}{}They took about {} each, and run one at a time whatever their stream.",
                      held ? held_work_sentence(found.model, held) : "", held ? " " : "",
                      duration_text(found.cost / found.calls)),
      .fix =
          "have the host function only wake a worker thread, or let that thread wait on an event",
      .check =
          "later work in the stream must not need the function's result, and the CPU still has "
          "that work to do",
      .inferred = true};
}

}  // namespace

const Cause kHostCallback{"host-callback", Grouping::kByLine, Recurrence::kIfRepeated, find,
                          advise};

}  // namespace streamcheck

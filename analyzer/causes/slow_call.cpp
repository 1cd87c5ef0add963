#include <algorithm>

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  std::vector<Suspect> suspects = calls_before_last_work(model, [&](const Step& step) {
    // Quicker ones are part of the cost of launching, which is short-kernels' to price.
    const bool slow = step.call &&
                      (step.kind == CallKind::kOther || step.kind == CallKind::kContextDestroy) &&
                      step.wait == Wait::kNothing && step.head >= dispatch_limit(model, step) / 2;
    return slow && idle_time(model, step, step.start, step.end) > 0 ? Edit::kRemoved : Edit::kNone;
  });
  // A graph is uploaded at its first launch, so hoisting its instantiation speeds that up too.
  std::vector<Suspect> uploads;
  for (const StepId id : model.program.steps.ids()) {
    const Step& step = model.program.steps[id];
    if (step.kind != CallKind::kGraphLaunch || !step.previous) continue;
    const NameId before = model.program.label(model.program.steps[step.previous]).name;
    if (before && model.trace().names[before].find("GraphInstantiate") != std::string::npos &&
        std::ranges::binary_search(suspects, step.previous, {}, &Suspect::step)) {
      uploads.push_back({id, Edit::kTypicalCost, 0, step.previous});
    }
  }
  suspects.insert(suspects.end(), uploads.begin(), uploads.end());
  std::ranges::sort(suspects, {}, &Suspect::step);
  return suspects;
}

Advice advise(const Case& found) {
  return {.headline = fmt::format("{} such as {} took {} and left the GPU idle",
                                  count_text(found.calls, "call"),
                                  call_phrase(found.model, found.worst), duration_text(found.cost)),
          .evidence = slow_call_sentence(found.model, found.worst),
          .fix = "make the call once before the loop, and keep its result",
          .check = "its result must stay valid from one round to the next"};
}

}  // namespace

const Cause kSlowCall{"slow-call", Grouping::kByLine, Recurrence::kIfRepeated, find, advise};

}  // namespace streamcheck

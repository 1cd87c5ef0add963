#include <algorithm>

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  std::vector<Suspect> suspects;
  for (Suspect sync : calls_before_last_work(model, [](const Step& step) {
         return step.stall == Reason::kSync ? Edit::kRemoved : Edit::kNone;
       })) {
    if (const StepId id = copy_completed_by(model, program.steps[sync.step])) {
      const Step& copy = program.steps[id];
      if (!is_readback(program.op(copy.first_work))) continue;  // pageable-memory's fix removes it
      sync.cost += copy.end - copy.start;
      suspects.push_back({id, Edit::kPinned, 0, sync.step});
    }
    suspects.push_back(sync);
  }
  std::ranges::sort(suspects, {}, &Suspect::step);
  return suspects;
}

std::string fix_for(const Site* site, bool readback) {
  switch (site != nullptr ? site->idiom : Idiom::kNone) {
    case Idiom::kItem:
      return "keep the value on the GPU, and call .item() only every few hundred steps; float(), "
             "print() and `if tensor:` sync too";
    case Idiom::kMask:
      return "a boolean mask makes the host wait for the result's size: use torch.where, "
             "masked_fill or a multiplication";
    case Idiom::kTransfer:
      return "pass non_blocking=True to .to() or .copy_(), with pinned memory; put off .cpu() "
             "until you need the data";
    default: break;
  }
  if (readback)
    return "keep the result on the GPU, or read it back into pinned memory and look at it a step "
           "later";
  return "drop the sync, or move it to where the host needs the result; order streams with "
         "cudaStreamWaitEvent";
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  const StepId copy = copy_completed_by(model, found.step());
  // With pageable memory it is the copy that does the waiting.
  const bool copy_waited = copy && model.program.steps[copy].blocked() > found.step().blocked();
  const char* what = copy ? "readback" : "sync";
  if (found.step().kind == CallKind::kStreamQuery || found.step().kind == CallKind::kEventQuery)
    what = "polling loop";
  return {
      .headline =
          fmt::format("{} kept the host from issuing more work", count_text(found.calls, what)),
      .evidence = slow_call_sentence(model, copy_waited ? copy : found.worst),
      .fix = fix_for(site_of(model, found.step()), static_cast<bool>(copy)),
      .check =
          "neither the host nor another stream may need that work's result before the next sync"};
}

std::string_view lacks(const Model& model) {
  return model.trace().evidence.polling
             ? ""
             : "polling loops are not in the trace, and would look like host-work";
}

}  // namespace

const Cause kHostSync{"host-sync", Grouping::kByLine, Recurrence::kIfRepeated, find, advise, lacks};

}  // namespace streamcheck

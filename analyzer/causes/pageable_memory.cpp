#include <algorithm>

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  std::vector<Suspect> suspects;
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    if (const StepId copy = copy_completed_by(model, step)) {
      const auto paired = std::ranges::lower_bound(suspects, copy, {}, &Suspect::step);
      if (paired == suspects.end() || paired->step != copy) continue;
      // Whoever reads a few bytes back and syncs is waiting for a result: that is host-sync's.
      if (is_readback(program.op(program.steps[copy].first_work))) {
        suspects.erase(paired);
      } else {
        paired->cost += step.end - step.start;
        suspects.push_back({id, Edit::kRemoved, 0, copy});
      }
    }
    if (!step.call || step.work_count == 0 || step.kind == CallKind::kGraphLaunch) continue;
    const Operation& copy = program.op(step.first_work);
    if (copy.host_memory != MemoryKind::kPageable ||
        (step.kind == CallKind::kCopy && is_readback(copy)))
      continue;
    suspects.push_back({id, Edit::kPinned,
                        std::max(step.end - step.start, program.work[step.first_work].length())});
  }
  return suspects;
}

std::string fix_for(Framework framework, bool upload) {
  switch (framework) {
    case Framework::kPyTorch:
      return upload ? "pin the tensor (DataLoader(pin_memory=True), or .pin_memory() once) and "
                      "move it with .to(device, non_blocking=True)"
                    : "copy into a tensor made with pin_memory=True, using .copy_(source, "
                      "non_blocking=True) in place of .cpu()";
    case Framework::kCuPy:
      return "keep the host array in pinned memory (cupyx.empty_pinned), and copy with .set() or "
             ".get(out=..., blocking=False)";
    case Framework::kNumba:
      return "keep the host array in pinned memory (cuda.pinned_array), and pass stream= to the "
             "copy";
    default:
      return "allocate the host buffer once with cudaMallocHost, or pin it with cudaHostRegister";
  }
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  const Operation& copy = model.program.op(found.step().first_work);
  const PinnedRate& pinned = model.pinned[model.trace().device_of(copy.stream)];
  const double rate =
      static_cast<double>(copy.bytes) / static_cast<double>(std::max<Ns>(1, copy.end - copy.start));
  std::string evidence = slow_call_sentence(model, found.worst);
  if (!is_readback(copy) && rate < pinned.bytes_per_ns[0]) {
    evidence +=
        pinned.measured
            ? fmt::format(" It moved {:.1f} GB/s; pinned copies in this trace reach {:.0f}.", rate,
                          pinned.bytes_per_ns[0])
            : fmt::format(" It moved {:.1f} GB/s; pinned, this link should reach {:.0f} to {:.0f}.",
                          rate, pinned.bytes_per_ns[0], pinned.bytes_per_ns[1]);
  }
  return {
      .headline = fmt::format("{} of pageable memory took {}",
                              count_text(found.calls, "copy", "copies"), duration_text(found.cost)),
      .evidence = evidence,
      .fix = fix_for(framework_of(model, found.step()), copy.direction == Direction::kUpload),
      .check =
          "the copy will then return before it is done: sync before you read or reuse the buffer"};
}

}  // namespace

const Cause kPageableMemory{"pageable-memory", Grouping::kByFunction, Recurrence::kIfRepeated, find,
                            advise};

}  // namespace streamcheck

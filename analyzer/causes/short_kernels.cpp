#include <algorithm>
#include <functional>

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"
#include "analyzer/statistics.h"
#include "trace/sort.h"

namespace streamcheck {
namespace {

// A graph of fewer launches saves little, since launching it costs about two.
constexpr Int kFewestLaunches = 8;
// The gaps between work in a stream, a few microseconds each, rival work that is shorter than this.
constexpr Ns kShortWork = 10 * kMicrosecond;

// Consecutive calls of a thread that one graph could replace.
class Run {
 public:
  void add(const Model& model, StepId id) {
    const Step& step = model.program.steps[id];
    host_ += (steps_.empty() ? 0 : step.gap) + step.head + step.tail;
    steps_.push_back(id);
    for (const WorkId work : step.work()) {
      ++launches_;
      gpu_ += model.program.work[work].length();
    }
  }

  void close(const Model& model, std::vector<Suspect>& suspects) {
    if (launches_ >= kFewestLaunches && gpu_ < std::max(2 * host_, launches_ * kShortWork)) {
      StepId first_launch;
      for (const StepId id : steps_) {
        const Step& step = model.program.steps[id];
        if (!first_launch && step.work_count == 0) continue;
        const Edit edits = first_launch ? Edit::kInGraph | Edit::kNoGap : Edit::kInGraph;
        if (!first_launch) first_launch = id;
        suspects.push_back(
            {id, edits, step.gap + step.head, step.work_count > 0 ? StepId() : first_launch});
      }
    }
    *this = {};
  }

 private:
  std::vector<StepId> steps_;
  Int launches_ = 0;
  Ns host_ = 0;
  Ns gpu_ = 0;
};

bool fits_in_graph(const Model& model, const Step& step) {
  using enum CallKind;
  // A full queue is no obstacle: a graph takes one place in it.
  if (!step.call || (step.wait != Wait::kNothing && step.stall != Reason::kQueueFull)) return false;
  if (step.kind == kOther) return step.head < dispatch_limit(model, step);
  if (step.kind == kCopyAsync)
    return step.work_count == 0 ||
           model.program.op(step.first_work).host_memory != MemoryKind::kPageable;
  return step.kind == kLaunch || step.kind == kMemset || step.kind == kEventRecord ||
         step.kind == kStreamWait ||
         ((step.kind == kPoolAlloc || step.kind == kPoolFree) &&
          step.head < dispatch_limit(model, step));
}

std::vector<Suspect> find(const Model& model) {
  std::vector<Suspect> suspects;
  suspects.reserve(model.program.steps.size());
  Table<ThreadId, Run> runs(model.trace().threads.size());
  for (const StepId id : model.program.steps.ids()) {
    const Step& step = model.program.steps[id];
    if (!step.thread) continue;
    const bool fits = fits_in_graph(model, step);
    if (!fits || step.handed_off || step.gap > dispatch_limit(model, step))
      runs[step.thread].close(model, suspects);
    if (fits) runs[step.thread].add(model, id);
  }
  for (Run& run : runs) run.close(model, suspects);
  sort_nearly_sorted(suspects, [](const Suspect& a, const Suspect& b) { return a.step < b.step; });
  return suspects;
}

std::string fix_for(Framework framework) {
  switch (framework) {
    case Framework::kPyTorch:
      return "use CUDA graphs: torch.compile(mode=\"reduce-overhead\") or torch.cuda.graph; or a "
             "larger batch";
    case Framework::kCuPy:
      return "merge the operations with cupy.fuse, or capture them as a CUDA graph with "
             "Stream.begin_capture";
    case Framework::kJax: return "put more of the step inside one jax.jit";
    default: return "capture the sequence once and launch it as a CUDA graph, or merge the kernels";
  }
}

Advice advise(const Case& found) {
  const Program& program = found.model.program;
  const auto median_of = [&](auto measure) {
    std::vector<Ns> values;
    values.reserve(found.calls);
    for (const Suspect& suspect : found.suspects) {
      if (!suspect.part_of) values.push_back(measure(suspect));
    }
    return duration_text(median(std::move(values)));
  };
  const auto length = [&](const Suspect& suspect) {
    return program.work[program.steps[suspect.step].first_work].length();
  };
  return {.headline = fmt::format("{} too short to keep the GPU busy",
                                  count_text(found.calls, "launch was", "launches were")),
          .evidence = fmt::format("The median one ran for {} and took the host {} to issue.",
                                  median_of(length), median_of(std::mem_fn(&Suspect::cost))),
          .fix = fix_for(framework_of(found.model, found.step())),
          .check =
              "a graph repeats the same launches, with the same sizes and addresses, and runs no "
              "host code between them"};
}

}  // namespace

const Cause kShortKernels{"short-kernels", Grouping::kWhole, Recurrence::kAlways, find, advise};

}  // namespace streamcheck

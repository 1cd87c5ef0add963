#include "analyzer/graph/callbacks.h"

#include <algorithm>
#include <map>
#include <vector>

namespace streamcheck {
namespace {

// From a host function's return to the next thing happening.
constexpr Ns kResume = 5 * kMicrosecond;

// Host functions that one event came after, so that all had ended by `end`.
struct Batch {
  Ns end = 0;
  std::vector<StepId> callbacks;
};

std::vector<Batch> find_batches(const Program& program, const Observed& observed) {
  std::vector<Batch> batches;
  std::map<StreamId, std::vector<StepId>> open;
  // Only an event that came later than it otherwise could have shows anything.
  const auto close = [&](std::vector<StepId> callbacks, Ns happened, Ns could_have) {
    if (!callbacks.empty() && happened - could_have > kQueuedGap) {
      batches.push_back({happened - kResume, std::move(callbacks)});
    }
  };
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    if (step.kind == CallKind::kHostFunction && step.stream) open[step.stream].push_back(id);
    if (open.empty()) continue;
    std::vector<StepId> awaited;
    std::erase_if(open, [&](const auto& entry) {
      const bool own =
          entry.first == step.stream && (step.work_count > 0 || step.wait == Wait::kStream);
      const bool all =
          step.wait == Wait::kDevice && program.trace->streams[entry.first].context == step.context;
      if (own || all) awaited.insert(awaited.end(), entry.second.begin(), entry.second.end());
      return own || all;
    });
    if (step.work_count > 0) {
      close(std::move(awaited), program.work[step.first_work].start,
            observed.last[step.first_work].met);
    } else if (!awaited.empty()) {
      close(std::move(awaited), step.end, std::max(step.start, observed.steps.get(id).met));
    }
  }
  std::ranges::stable_sort(batches, {}, &Batch::end);
  return batches;
}

}  // namespace

bool time_callbacks(Program& program, const Observed& observed) {
  Table<ProcessId, Ns> thread_free(program.trace->processes.size());
  const auto ready = [&](StepId id) { return observed.steps.get(id).met; };
  for (Batch& batch : find_batches(program, observed)) {
    std::ranges::stable_sort(batch.callbacks, {}, ready);
    Ns& free =
        thread_free[program.trace->threads[program.steps[batch.callbacks.front()].thread].process];
    auto left = std::ssize(batch.callbacks);
    for (const StepId id : batch.callbacks) {
      const Ns start = std::max(free, ready(id));
      // Nothing tells those of one batch apart, so they share its time.
      const Ns length = std::max<Ns>(0, batch.end - start) / left--;
      free = start + length;
      program.callbacks[id] = {.end = free, .length = length};
    }
  }
  return !program.callbacks.empty();
}

}  // namespace streamcheck

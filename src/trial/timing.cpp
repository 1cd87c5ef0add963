#include "src/trial/timing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/statistics.h"

namespace streamcheck {

Scope find_scope(const Report& report, const Run& survey, PhaseId loop_phase) {
  const Loop* loop = report.diagnosis->loop_of(loop_phase);
  Scope scope{loop_phase, loop != nullptr ? loop->steady_count() - 1 : 1};
  const Window& window = report.window;
  // What lies between a range's instances is no part of it.
  const bool has_gaps = window.spans.size() > 1 && window.marks.asked_for;
  if (survey.processes != 1 || std::ssize(survey.entries) != survey.tally.issues || has_gaps)
    return scope;
  const Program& program = report.model->program;
  // The number of the first issue that had not returned by then.
  const auto issue_at = [&](Ns local) {
    const auto time = static_cast<std::uint64_t>(report.trace.origin + window.trace_time(local));
    return std::ranges::lower_bound(survey.entries, time) - survey.entries.begin();
  };
  if (loop != nullptr) {
    const auto step_mark = [&](Int step) {
      return mark_before(issue_at(program.calls[loop->firsts[step]].start));
    };
    scope.marks = {step_mark(loop->warm_up), step_mark(loop->count() - 1)};
  } else {
    const HostCall& first = program.calls[program.work[WorkId(0)].call];
    const HostCall& last = program.calls[program.work[WorkId(program.work.size() - 1)].call];
    scope.marks = {mark_before(issue_at(first.start)),
                   mark_after(std::min(issue_at(last.start), survey.tally.issues - 1))};
  }
  if (scope.marks[0] >= scope.marks[1] || scope.marks[1] >= mark_before(survey.tally.issues))
    scope.marks.clear();
  return scope;
}

std::optional<Ns> length_in(const std::filesystem::path& trace, const Report& report,
                            const Scope& scope) {
  if (!exists(trace)) return std::nullopt;
  const Loop* loop = report.diagnosis->loop_of(scope.loop);
  const auto other =
      make_report({trace}, {.window = report.request.window,
                            .depth = loop != nullptr ? Depth::kModel : Depth::kOverlap});
  if (loop == nullptr) return other->window.length();
  const Loops loops = find_loops(*other->model, other->window);
  const std::optional<SameLoop> same = find_same_loop(*report.model, *loop, *other->model, loops);
  if (!same) return std::nullopt;
  return scaled(same->loop->mean_step(), 1 / same->steps);
}

Speedup compare_runs(const std::vector<Ns>& before, const std::vector<Ns>& after) {
  std::vector<double> ratios;
  for (const Ns one : before) {
    for (const Ns other : after) ratios.push_back(share(one, std::max<Ns>(1, other)));
  }
  std::ranges::sort(ratios);
  constexpr double kDeviations = 1.96;  // 95% of a normal distribution
  const auto pairs = static_cast<double>(ratios.size());
  const double deviation =
      std::sqrt(pairs * static_cast<double>(before.size() + after.size() + 1) / 12);
  const auto outside =
      static_cast<std::size_t>(std::max(1.0, pairs / 2 - kDeviations * deviation)) - 1;
  return {.before = median(before),
          .after = median(after),
          .factor = std::midpoint(ratios[(ratios.size() - 1) / 2], ratios[ratios.size() / 2]),
          .low = ratios[outside],
          .high = ratios[ratios.size() - 1 - outside]};
}

}  // namespace streamcheck

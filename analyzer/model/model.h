#pragma once

// Everything that is known about a recorded run: the program, what its timing showed, and the costs
// to replay it with. Causes read this and nothing else.

#include <array>
#include <vector>

#include "analyzer/data/data.h"
#include "analyzer/graph/constraints.h"
#include "analyzer/hardware/resources.h"
#include "analyzer/program/program.h"
#include "base/intervals.h"

namespace streamcheck {

class TypicalCosts {
 public:
  TypicalCosts() = default;
  // The median of the calls of each kind that did not wait.
  explicit TypicalCosts(const Program& program);
  Ns of(CallKind kind) const { return costs_[static_cast<std::size_t>(kind)]; }
  // What the recorder takes before each call to read its stack: the shortest gaps are only that.
  Ns stack() const { return stack_; }

 private:
  Ns stack_ = 0;
  std::array<Ns, spellings(CallKind{}).size()> costs_{};
};

struct PinnedRate {
  std::array<double, 2> bytes_per_ns{};  // by Estimate
  bool measured = false;                 // in this trace, as opposed to estimated from the link
};

struct Model {
  Program program;
  Resources resources;
  Observed observed{};
  Table<WorkId, Crowding> crowding{};
  Latencies latencies{};
  TypicalCosts typical{};
  // How long each piece of work would take with its resource to itself, by Estimate. Empty if
  // nothing was slowed down.
  std::array<Table<WorkId, Ns>, 2> alone{};
  Table<DeviceId, PinnedRate> pinned{};
  Table<DeviceId, IntervalSet> busy{};
  Data data{};

  const Trace& trace() const { return *program.trace; }
  const Calibration& calibration() const { return program.calibration; }
  Ns length_alone(WorkId id) const {
    return alone[0].empty() ? program.work[id].length() : alone[0][id];
  }
  // When nothing that the model knows of held the work back any more.
  Ns ready(WorkId id) const {
    return std::max(observed.last[id].met, crowding[id].until(program, id));
  }
  GapKind gap_before(WorkId id) const {
    const bool queued =
        crowding[id].reason == Reason::kCopyEngine && ready(id) > observed.last[id].met;
    return queued ? GapKind::engine() : observed.last[id].gap;
  }
  // Whether it then took longer to start than latency explains.
  bool late(WorkId id) const {
    return program.work[id].start - ready(id) > latencies.longest(gap_before(id));
  }
};

// Null if the trace has no stack for the call.
inline const Site* site_of(const Model& model, const HostCall& call) {
  const SiteId site = model.program.label(call).site;
  return site ? &model.trace().sites[site] : nullptr;
}

// The trace must outlive the model.
Model build_model(Program laid_out, const Window& window);

}  // namespace streamcheck

#pragma once

// Who is late. Arriving last proves little: a rank passes its own waits on, along a pipeline or
// from one group to another. So each party is replayed with no waits at all, and compared step by
// step with those that run the same program.

#include <optional>
#include <vector>

#include "analyzer/ranks/joint_replay.h"

namespace streamcheck {

struct Laggard {
  std::uint32_t party = 0;
  std::uint32_t typical = 0;  // the party that it is compared with
  Int late_steps = 0;
  Int steps = 0;
  Ns excess = 0;  // in a step, on average
  // The exchanges of its own and of the typical party that the comparison lies between.
  std::pair<std::uint32_t, std::uint32_t> span{};
  std::pair<std::uint32_t, std::uint32_t> typical_span{};
  double span_steps = 1;
};

struct Lateness {
  std::vector<Laggard> laggards{};         // the latest first; empty if no rank is clearly late
  bool roams = false;                      // it is a different one in each step
  std::vector<std::vector<Loan>> loans{};  // with which none is late
};

// `step` is the job's.
Lateness find_lateness(std::span<const Party> parties, const Matching& matching, double step,
                       const Calibration& calibration);

}  // namespace streamcheck

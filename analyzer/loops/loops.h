#pragma once

// How a run repeats itself. It is a sequence of phases, and a phase may be a loop. A step is one
// turn of that loop, with epochs above it and layers below. Every report, price and sample goes by
// this.

#include <algorithm>
#include <optional>
#include <vector>

#include "analyzer/model/model.h"

namespace streamcheck {

using PhaseId = Id<struct PhaseTag>;

// The stretches of calls that a replay times apart, each given by its first: a phase, or a loop's
// warm-up and then the rest of it. No part stands for the whole window.
using PartId = Id<struct PartTag>;
using Parts = Table<PartId, HostCallId>;

inline PartId part_of(const Parts& parts, HostCallId call) {
  return PartId(std::ranges::upper_bound(parts, call) - parts.begin() - 1);
}

struct Loop {
  std::vector<HostCallId> firsts{};  // each step's first call, and the call after the last step
  // Each step's, from the end of the GPU work before it to the end of its own.
  std::vector<Ns> lengths{};
  Int warm_up = 0;  // how many steps come before the steady ones

  // Of the steady steps.
  Ns from = 0;
  Ns until = 0;
  Ns median_step = 0;
  Ns busy = 0;              // of their GPU
  std::vector<Int> slow{};  // those far above the median, counted from the loop's first
  Int slow_every = 0;       // 0 unless they come at a fixed distance

  // For a folded trace: how many steady steps the whole run has, and their mean length.
  Int whole_steps = 0;
  Ns whole_mean = 0;

  // These three are as the user is told them. All else is of the steps that were read.
  Int steady_in_run() const { return whole_steps > 0 ? whole_steps : steady_count(); }
  Int count_in_run() const { return warm_up + steady_in_run(); }
  Ns mean_in_run() const { return whole_steps > 0 ? whole_mean : mean_step(); }

  Int count() const { return std::ssize(lengths); }
  Int steady_count() const { return count() - warm_up; }
  Ns mean_step() const { return (until - from) / steady_count(); }
  HostCallId steady_first() const { return firsts[warm_up]; }
  bool is_steady(HostCallId call) const { return call >= steady_first() && call < firsts.back(); }
  // -1 before the loop, and count() after it.
  Int step_of(HostCallId call) const {
    return std::ranges::upper_bound(firsts, call) - firsts.begin() - 1;
  }
  // What a timeline shows: from the middle on, few enough steps to see what happens within one.
  Ns middle() const { return from + mean_step() * (steady_count() / 2); }
  Ns few_steps() const { return mean_step() * std::clamp<Int>(steady_count() / 2, 1, 4); }
};

struct Phase {
  HostCallId first{};
  Ns start = 0;
  Ns end = 0;
  PartId part{};  // what its gains are measured on: for a loop, the steady steps
  std::optional<Loop> loop{};
};

struct Loops {
  Table<PhaseId, Phase> phases{};  // they cover the window
  Parts parts{};
  PhaseId main{};  // the loop that holds most time; none if there is no loop
  // Whether there is work that repeats, so that what is paid once can be told from it. A range that
  // was asked for and occurs once is one step, and may or may not have a loop inside.
  bool repeats = false;
  // A framework marked one step, which stands for all the others of its run.
  bool one_of_many = false;
  // Most GPU work is in no loop, as in a solver that runs once.
  bool mostly_outside = false;

  const Loop* main_loop() const { return main ? &*phases[main].loop : nullptr; }
  PhaseId phase_of(HostCallId call) const {
    return PhaseId(std::ranges::upper_bound(phases, call, {}, &Phase::first) - phases.begin() - 1);
  }
};

Loops find_loops(const Model& model, const Window& window);

// The loop of another run that does the same work as the main loop of the first.
struct SameLoop {
  const Loop* loop = nullptr;
  double steps =
      1;  // how many of the first one's steps one of its own does, as when they are batched
};
std::optional<SameLoop> find_same_loop(const Model& first, const Loop& main, const Model& other,
                                       const Loops& loops);

// The distance at which these rising numbers come, if it is over 1 and most of them keep to it.
Int period_of(const std::vector<Int>& steps, const Calibration& calibration);

}  // namespace streamcheck

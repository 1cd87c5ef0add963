#pragma once

// What ran at the same time, as recorded. No model is involved.

#include <vector>

#include "analyzer/intervals.h"
#include "analyzer/sweep.h"
#include "analyzer/window.h"

namespace streamcheck {

struct DeviceOverlap : Concurrency {
  DeviceId device{};
};

struct StreamUse : WorkCounts {
  StreamId stream{};
  IntervalSet busy{};
  IntervalSet copying{};
};

// All launches of one kernel, or all copies of one direction and kind of host memory.
struct WorkTotal {
  OpId longest{};
  Int count = 0;
  Ns total = 0;
  Ns longest_time = 0;
  Int bytes = 0;
};

struct Overlap {
  std::vector<DeviceOverlap> devices;  // those with work in the window, like the streams
  std::vector<StreamUse> streams;
  std::vector<WorkTotal> kernels;  // by total time, the longest first, like the copies
  std::vector<WorkTotal> copies;

  std::vector<const StreamUse*> all_streams() const {
    std::vector<const StreamUse*> all;
    all.reserve(streams.size());
    for (const StreamUse& use : streams) all.push_back(&use);
    return all;
  }
};

// The `most` busiest, in the order of their ids. With `default_first`, default streams are among
// them however little ran there.
std::vector<const StreamUse*> busiest(const Trace& trace, std::vector<const StreamUse*> streams,
                                      std::size_t most, bool default_first);

// On the window's clock.
Interval interval_of(const Trace& trace, const Window& window, const Operation& op);

Overlap measure_overlap(const Trace& trace, const Window& window);

}  // namespace streamcheck

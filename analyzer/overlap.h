#pragma once

// What ran at the same time, as recorded. No model is involved.

#include <vector>

#include "analyzer/intervals.h"
#include "analyzer/window.h"

namespace streamcheck {

struct WorkCounts {
  Int kernels = 0;
  Int copies = 0;
  Int memsets = 0;
};

struct DeviceOverlap : WorkCounts {
  DeviceId device{};
  Ns busy = 0;           // any kernel, copy or memset
  Ns kernel_kernel = 0;  // two or more kernels
  Ns copy_kernel = 0;    // a copy and a kernel
  Ns copy_copy = 0;      // two or more copies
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
};

Overlap measure_overlap(const Trace& trace, const Window& window);

}  // namespace streamcheck

#pragma once

// What ran at the same time, as recorded. No model is involved.

#include <array>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "analyzer/window/window.h"
#include "base/intervals.h"
#include "trace/model/trace.h"

namespace streamcheck {

struct WorkCounts {
  Int kernels = 0;
  Int copies = 0;
  Int memsets = 0;

  Int& of(OpKind kind) {
    if (kind == OpKind::kKernel) return kernels;
    return kind == OpKind::kCopy ? copies : memsets;
  }
  Int total() const { return kernels + copies + memsets; }
};

// For how long each mix of work was running.
struct Concurrency : WorkCounts {
  Ns busy = 0;           // any kernel, copy or memset
  Ns overlapped = 0;     // two or more of them
  Ns kernel_kernel = 0;  // two or more kernels
  Ns copy_kernel = 0;    // a copy and a kernel
  Ns copy_copy = 0;      // two or more copies
  Ns communication = 0;  // one of NCCL's kernels
  Ns hidden = 0;         // one of those, and a kernel that computes
};

inline constexpr std::array kConcurrencyTimes{
    &Concurrency::busy,        &Concurrency::overlapped, &Concurrency::kernel_kernel,
    &Concurrency::copy_kernel, &Concurrency::copy_copy,  &Concurrency::communication,
    &Concurrency::hidden};

struct Interval {
  Ns start = 0;
  Ns end = 0;
  OpKind kind{};
  bool communication = false;
};

// Measures work that is added in order of its start.
class Sweep {
 public:
  // Is told of each stretch in which the same work was running.
  using Watcher = std::function<void(Ns start, Ns end, const WorkCounts& running)>;
  Sweep() = default;
  explicit Sweep(Watcher watcher) : watcher_(std::move(watcher)) {}

  void add(const Interval& work);
  Concurrency finish();

 private:
  void run_until(Ns time);
  void advance(Ns time);

  struct EndsLater {
    bool operator()(const Interval& a, const Interval& b) const { return a.end > b.end; }
  };
  std::priority_queue<Interval, std::vector<Interval>, EndsLater> running_;
  Watcher watcher_;
  WorkCounts counts_;
  Int communicating_ = 0;
  Concurrency result_;
  Ns now_ = 0;
};

struct DeviceOverlap : Concurrency {
  DeviceId device{};
};

struct StreamUse : WorkCounts {
  StreamId stream{};
  Ns busy_time = 0;
  // On the window's clock.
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
  std::vector<DeviceOverlap> devices{};  // those with work in the window, like the streams
  std::vector<StreamUse> streams{};
  std::vector<WorkTotal> kernels{};  // by total time, the longest first, like the copies
  std::vector<WorkTotal> copies{};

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

// Makes the counts and the sums of a folded trace's stretches those of its whole run.
void unfold(const Trace& trace, const Window& window, Overlap& overlap);

}  // namespace streamcheck

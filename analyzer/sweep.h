#pragma once

#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "trace/trace.h"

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

}  // namespace streamcheck

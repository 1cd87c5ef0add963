#include "analyzer/sweep.h"

#include <limits>

namespace streamcheck {

void Sweep::add(const Interval& work) {
  run_until(work.start);
  now_ = work.start;
  ++result_.of(work.kind);
  ++counts_.of(work.kind);
  communicating_ += work.communication ? 1 : 0;
  running_.push(work);
}

Concurrency Sweep::finish() {
  run_until(std::numeric_limits<Ns>::max());
  return result_;
}

void Sweep::run_until(Ns time) {
  for (; !running_.empty() && running_.top().end <= time; running_.pop()) {
    advance(running_.top().end);
    --counts_.of(running_.top().kind);
    communicating_ -= running_.top().communication ? 1 : 0;
  }
  if (!running_.empty()) advance(time);
}

void Sweep::advance(Ns time) {
  const Ns passed = time - std::exchange(now_, time);
  if (watcher_ && passed > 0) watcher_(time - passed, time, counts_);
  result_.busy += passed;
  if (counts_.total() > 1) result_.overlapped += passed;
  if (counts_.kernels > 1) result_.kernel_kernel += passed;
  if (counts_.kernels > 0 && counts_.copies > 0) result_.copy_kernel += passed;
  if (counts_.copies > 1) result_.copy_copy += passed;
  if (communicating_ > 0) result_.communication += passed;
  if (communicating_ > 0 && counts_.kernels > communicating_) result_.hidden += passed;
}

}  // namespace streamcheck

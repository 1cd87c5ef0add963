#pragma once

#include <algorithm>
#include <vector>

#include "trace/ids.h"

namespace streamcheck {

// The union of intervals that are added in order of their starts.
class IntervalSet {
 public:
  void add(Ns start, Ns end) {
    if (starts_.empty() || start > end_) {
      if (end <= start) return;
      starts_.push_back({start, total_});
      end_ = start;
    }
    total_ += std::max<Ns>(0, end - end_);
    end_ = std::max(end_, end);
  }

  Ns total() const { return total_; }

  // How much of [start, end) it covers.
  Ns within(Ns start, Ns end) const { return end > start ? until(end) - until(start) : 0; }

 private:
  struct Start {
    Ns time;
    Ns before;  // the total of the earlier parts
  };

  Ns until(Ns time) const {
    const auto next = std::ranges::upper_bound(starts_, time, {}, &Start::time);
    if (next == starts_.begin()) return 0;
    const Start& part = *(next - 1);
    return std::min(part.before + time - part.time, next == starts_.end() ? total_ : next->before);
  }

  std::vector<Start> starts_;  // of its parts
  Ns end_ = 0;
  Ns total_ = 0;
};

}  // namespace streamcheck

#pragma once

#include <algorithm>
#include <vector>

#include "trace/ids.h"

namespace streamcheck {

// The union of intervals that are added in order of their starts.
class IntervalSet {
 public:
  void add(Ns start, Ns end) {
    if (!parts_.empty() && start <= parts_.back().end) {
      parts_.back().end = std::max(parts_.back().end, end);
    } else if (end > start) {
      parts_.push_back({start, end, total()});
    }
  }

  Ns total() const {
    return parts_.empty() ? 0 : parts_.back().before + parts_.back().end - parts_.back().start;
  }

  // How much of [start, end) it covers.
  Ns within(Ns start, Ns end) const { return end > start ? until(end) - until(start) : 0; }

 private:
  struct Part {
    Ns start;
    Ns end;
    Ns before;  // the total of the earlier parts
  };

  Ns until(Ns time) const {
    const auto next = std::ranges::upper_bound(parts_, time, {}, &Part::start);
    if (next == parts_.begin()) return 0;
    const Part& part = *(next - 1);
    return part.before + std::min(time, part.end) - part.start;
  }

  std::vector<Part> parts_;
};

}  // namespace streamcheck

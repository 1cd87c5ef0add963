#pragma once

// Replays all parties as one graph. An exchange starts when its outline says, and ends its transfer
// after the last of those that it meets has started.

#include <functional>
#include <span>
#include <vector>

#include "analyzer/ranks/matching.h"

namespace streamcheck {

// For some of its exchanges, a party keeps the pace of another that runs the same program.
struct Loan {
  std::uint32_t first = 0;
  std::uint32_t end = 0;
  std::uint32_t lender = 0;
  Int shift = 0;  // from its exchanges' numbers to the lender's
};

struct Staging {
  std::function<const Outline&(std::size_t party)> outline;
  std::span<const std::vector<Loan>> loans{};  // empty, or each party's in order
  bool alone = false;                          // nobody waits for another party
};

// When each exchange ended, from the earliest origin on.
class Endings {
 public:
  Endings(std::span<const Party> parties, const Matching& matching, std::vector<Ns> ends);
  // As they were recorded.
  Endings(std::span<const Party> parties, const Matching& matching);

  // For Outline::kOrigin, the start of the party's window.
  Ns at(std::size_t party, std::uint32_t exchange) const {
    return exchange == Outline::kOrigin ? origins_[party]
                                        : ends_[matching_.firsts[party] + exchange];
  }
  // The mean over the parties.
  double step() const;

 private:
  std::span<const Party> parties_;
  const Matching& matching_;
  std::vector<Ns> origins_;
  std::vector<Ns> ends_;
};

Endings replay_jointly(std::span<const Party> parties, const Matching& matching,
                       const Staging& staging);

}  // namespace streamcheck

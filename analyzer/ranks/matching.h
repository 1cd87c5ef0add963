#pragma once

// Which kernels of different parties are one collective, how the parties' clocks differ, and how
// much of each kernel was a wait for the others.

#include <cstdint>
#include <span>
#include <vector>

#include "analyzer/ranks/party.h"

namespace streamcheck {

// Lists of numbers, end to end.
struct Lists {
  std::vector<std::uint32_t> ends{};
  std::vector<std::uint32_t> items{};

  std::span<const std::uint32_t> operator[](std::size_t i) const {
    return std::span(items).first(ends[i]).subspan(i > 0 ? ends[i - 1] : 0);
  }
  std::size_t size() const { return ends.size(); }
};

// Takes a party's times to the job's clock.
struct Clock {
  Ns at = 0;
  Ns offset = 0;     // at that time of its own
  double drift = 0;  // of the offset
  Ns error = 0;

  Ns operator()(Ns time) const {
    return time + offset + static_cast<Ns>(drift * static_cast<double>(time - at));
  }
};

// The exchanges of all parties are numbered in a row.
struct Matching {
  std::vector<std::uint32_t> firsts{};  // of each party, and one past the last
  std::vector<Clock> clocks{};
  Lists members{};   // of each meeting: a collective, or a send and its receive
  Lists meetings{};  // of each exchange
  // From the latest start among those that it meets to its own end. A kernel that ended before
  // that, as a buffered send does, waits for nobody.
  std::vector<Ns> transfers{};
  std::vector<bool> waits{};
  // Parties that have a collective in common, each with the number of its exchange in it.
  std::vector<std::vector<std::pair<std::uint32_t, std::uint32_t>>> fellows{};
  bool by_order = false;  // some were matched with no communicator to go by
  bool partial = false;   // some communicator has members that are not here

  bool any() const { return members.size() > 0; }
  std::size_t party_of(std::uint32_t exchange) const {
    return std::ranges::upper_bound(firsts, exchange) - firsts.begin() - 1;
  }
};

Matching match(std::span<const Party> parties, const Calibration& calibration);

}  // namespace streamcheck

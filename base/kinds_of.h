#pragma once

// Sorts things into kinds, so that one of each kind can stand for all of it.

#include <cstddef>
#include <vector>

namespace streamcheck {

struct Population {
  // By feature, and then by thing. They are in one unit, and the first is the whole.
  std::vector<std::vector<double>> features{};
  std::vector<double> weights{};                   // how many each thing stands for already
  std::vector<std::vector<std::size_t>> groups{};  // no kind has members of two
};

struct Kind {
  std::size_t typical = 0;
  std::vector<std::size_t> members{};
  double weight = 0;  // of them all
};

// Splits the kind whose members differ most, until the typical ones give the total of every feature
// to within `tolerance` of it, or there are `most` kinds. So a rare thing that matters ends up as a
// kind of its own.
std::vector<Kind> kinds_of(const Population& all, double tolerance, std::size_t most);

}  // namespace streamcheck

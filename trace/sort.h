#pragma once

#include <algorithm>
#include <vector>

namespace streamcheck {

// A stable sort that takes linear time for a few sorted runs, which is how records arrive.
template <class Item, class Less>
void sort_nearly_sorted(std::vector<Item>& items, Less less) {
  std::vector bounds{items.begin()};
  while (bounds.back() != items.end())
    bounds.push_back(std::is_sorted_until(bounds.back(), items.end(), less));
  while (bounds.size() > 2) {
    std::size_t kept = 1;
    for (std::size_t i = 2; i < bounds.size(); i += 2) {
      // Only the part in which the two runs overlap has to move.
      const auto middle = bounds[i - 1];
      std::inplace_merge(std::upper_bound(bounds[i - 2], middle, *middle, less), middle,
                         std::lower_bound(middle, bounds[i], *(middle - 1), less), less);
      bounds[kept++] = bounds[i];
    }
    if (bounds.size() % 2 == 0) bounds[kept++] = bounds.back();
    bounds.resize(kept);
  }
}

}  // namespace streamcheck

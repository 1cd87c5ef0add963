#pragma once

#include <algorithm>
#include <deque>
#include <utility>

namespace streamcheck {

// Values for some of a table's ids, which are added in rising order.
template <class Key, class Value>
class FlatMap {
 public:
  void add(Key key, Value value) { entries_.emplace_back(key, std::move(value)); }

  // Null if there is none.
  const Value* find(Key key) const {
    // What is looked up while the map is being filled is nearly always recent.
    auto from = entries_.begin();
    if (constexpr std::ptrdiff_t kRecent = 8;
        std::ssize(entries_) > kRecent && (entries_.end() - kRecent)->first <= key)
      from = entries_.end() - kRecent;
    const auto found = std::ranges::lower_bound(from, entries_.end(), key, {}, &Entry::first);
    return found != entries_.end() && found->first == key ? &found->second : nullptr;
  }
  // A default value if there is none.
  Value get(Key key) const {
    const Value* found = find(key);
    return found != nullptr ? *found : Value();
  }

 private:
  using Entry = std::pair<Key, Value>;
  std::deque<Entry> entries_;  // it grows without copying
};

}  // namespace streamcheck

#pragma once

#include <cstddef>
#include <map>

#include "trace/ids.h"

namespace streamcheck {

// Gives ids to keys as they turn up, and afterwards new ids that follow the keys' own order.
template <class Key, class IdType>
class Numbering {
 public:
  IdType operator()(const Key& key) {
    // Records come in runs from one thread or stream.
    if (!last_id_ || key != last_key_) {
      last_id_ = ids_.try_emplace(key, ids_.size()).first->second;
      last_key_ = key;
    }
    return last_id_;
  }

  // Each key and its first id, in key order.
  const std::map<Key, IdType>& sorted() const { return ids_; }

  // From first ids to positions in sorted().
  Table<IdType, IdType> renumbering() const {
    Table<IdType, IdType> table(ids_.size());
    std::size_t position = 0;
    for (const auto& [key, id] : ids_) table[id] = IdType(position++);
    return table;
  }

 private:
  std::map<Key, IdType> ids_;
  Key last_key_{};
  IdType last_id_;
};

}  // namespace streamcheck

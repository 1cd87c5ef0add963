#pragma once

// CUPTI hands a buffer over only when all work in it has ended, so a long kernel or a deep queue
// holds back finished work, and a killed run would lose it. A forced flush is no way out:
// the unfinished records would never come again. But the buffers are our memory, so the writer
// copies those that are overdue and takes the records that are ready.
//
// CUPTI fills in times in order, and stops at the first work that has not ended. What follows that
// in its buffer stays out of reach; trace/link/link.h tells which of it had finished.
//
// CUPTI may be writing meanwhile. A record therefore counts as ready only when two copies in a row
// have the same bytes.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "injection/activity/activity.h"

namespace streamcheck::injection {

class HeldRecords {
 public:
  // `take` returns false for a record whose work has not ended.
  void look_at(const Cupti& cupti, HeldCopy copy,
               const std::function<bool(const CUpti_Activity&)>& take);

  // For a buffer that CUPTI has now handed over: the offsets of the records that were taken early.
  std::set<std::size_t> release(std::uint64_t serial);

 private:
  struct Held {
    std::vector<std::uint8_t> last_copy;
    std::set<std::size_t> taken;
  };
  std::map<std::uint64_t, Held> held_;
};

}  // namespace streamcheck::injection

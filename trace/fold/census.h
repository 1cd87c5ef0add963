#pragma once

// One pass over a long file's calls and work that keeps a few sums for each short run of
// correlation ids. A call and its work share an id, and ids rise with time, so that needs no join
// and no sorting, and its memory does not grow with the file.

#include <array>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/format/sqlite.h"
#include "trace/model/trace.h"

namespace streamcheck {

// The owner of a call is its process. That of work has the GPU's number in these many bits below.
inline constexpr int kDeviceBits = 10;

// Where a format keeps things. All but the tables' names are SQL expressions.
struct FileLayout {
  struct Counted {
    std::string_view table;
    std::string_view owner;
    std::string_view sort;  // what tells one sort of row from another
    OpKind kind{};          // of work
  };
  struct Timed {
    std::string_view table;
    std::string_view end;
  };
  std::string_view correlation;
  std::string_view duration;
  std::string_view function;       // of a call
  std::vector<Counted> counted{};  // the calls, and then each table of work
  std::vector<std::string_view> by_correlation{};
  std::vector<Timed> by_time{};
};

struct Bucket {
  static constexpr std::size_t kMostTables = 5;
  // Functions beyond these share the last.
  static constexpr std::size_t kFunctions = 16;
  static constexpr Int kHighest = std::numeric_limits<Int>::max();
  struct Extent {
    Int first = kHighest;
    Int last = -kHighest;

    void add(const Extent& other) {
      first = std::min(first, other.first);
      last = std::max(last, other.last);
    }
    bool empty() const { return first > last; }
  };

  Extent ids{};
  Extent call_starts{};
  Extent work{};  // from its first start to its last end
  std::array<Extent, kMostTables> rowids{};
  std::array<Int, 3> operations{};  // by OpKind
  std::array<double, 3> work_time{};
  std::array<double, kFunctions> call_time{};

  Int all_operations() const { return operations[0] + operations[1] + operations[2]; }
  void add(const Bucket& other);
};

struct Census {
  // One sort of call or of copy: a function with a stack, say.
  struct Sort {
    Bucket::Extent ids{};  // of its first and its last
    double time = 0;
  };
  std::vector<Bucket> buckets{};  // by id; each has calls, and begins no earlier than the last
  std::vector<Sort> sorts{};
};

// Nothing unless all work is one process's, on one GPU, and has an id.
std::optional<Census> take_census(const Database& db, const FileLayout& layout);

}  // namespace streamcheck

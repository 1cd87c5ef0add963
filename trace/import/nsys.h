#pragma once

// What the two halves of the Nsight Systems importer share: nsys.cpp reads CUDA's tables, and
// nsys_samples.cpp the host's.

#include <functional>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "trace/format/integer_scan.h"
#include "trace/import/interner.h"

namespace streamcheck {

// A global id packs the machine, the process and the thread, the last two in 24 bits each.
inline constexpr int kIdBits = 24;
inline Int low_id(Int global) { return global & ((Int{1} << kIdBits) - 1); }
inline Int pid_of(Int global) { return low_id(global >> kIdBits); }

// Wraps where a damaged file would overflow; the builder rejects the result.
inline Ns length(Ns start, Ns end) {
  return static_cast<Ns>(static_cast<std::uint64_t>(end) - static_cast<std::uint64_t>(start));
}

class NsysTables {
 public:
  using Columns = std::vector<std::string_view>;

  explicit NsysTables(const Database& db) : db_(db) {
    each("StringIds", {"id", "value"},
         [&](const Statement& row) { strings_[row.integer(0)] = row.text(1); });
  }

  std::string_view string(Int id) const {
    const auto found = strings_.find(id);
    return found != strings_.end() ? std::string_view(found->second) : "(unnamed)";
  }

  // A column that the table lacks reads as NULL.
  std::string select_list(std::string_view table, const Columns& columns) const {
    db_.require_stored(table);
    std::string list;
    for (const std::string_view column : columns) {
      list += list.empty() ? "" : ", ";
      list += db_.has_column(table, column) ? '[' + std::string(column) + ']' : "NULL";
    }
    return list;
  }

  // Visits a table's rows, if it is there.
  template <class Visit>
  void each(std::string_view table, const Columns& columns, Visit visit) const {
    if (!db_.has_table(table)) return;
    Statement query =
        db_.prepare("SELECT " + select_list(table, columns) + " FROM " + db_.rows_of(table));
    while (query.step()) visit(query);
  }

  template <class Visit>
  void each_of_integers(std::string_view table, const Columns& columns, Visit visit) const {
    if (db_.has_table(table))
      scan_integers(db_, table, select_list(table, columns), columns.size(), visit);
  }

 protected:
  const Database& db_;
  std::unordered_map<Int, std::string> strings_;
};

// Native stacks, as the tables that end in CALLCHAINS have them.
struct NsysChains {
  // The innermost frame of one.
  MaybeInt frame(Interner& ids, Int process, MaybeInt chain) const;

  struct Entry {
    Int depth = 0;
    std::string_view module;
    std::string_view function;
    Int address = 0;
  };
  std::unordered_map<Int, std::vector<Entry>> by_id;  // each the outermost first
};
NsysChains read_chains(const NsysTables& tables, std::string_view table,
                       const std::function<bool(Int)>& wanted);

// Python's samples; and for these threads, CPU samples and calls of the OS runtime.
void import_nsys_samples(const NsysTables& tables, const std::set<Int>& threads, Interner& ids,
                         TraceBuilder& builder);

}  // namespace streamcheck

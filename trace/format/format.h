#pragma once

// How a trace file is told from other SQLite files, and how its rows are read.

#include <string>
#include <tuple>
#include <type_traits>

#include "trace/format/integer_scan.h"
#include "trace/format/rows.h"
#include "trace/format/sqlite.h"

namespace streamcheck {

inline constexpr Int kApplicationId = 0x5354434b;  // "STCK", in PRAGMA application_id
inline constexpr Int kFormatVersion = 1;           // in PRAGMA user_version

// The row's columns for a SELECT, with NULL for the added ones that the file lacks.
template <class Row>
std::string columns_in(const Database& db) {
  std::string columns(Row::kColumns);
  if constexpr (requires { Row::kAddedColumns; }) {
    for (const std::string_view added : Row::kAddedColumns) {
      if (!db.has_column(Row::kTable, added))
        columns.replace(columns.rfind(added), added.size(), "NULL");
    }
  }
  return columns;
}

template <class Row, class Visit>
void for_each_row(const Database& db, Visit visit) {
  if constexpr (requires { Row::kAddedTable; }) {
    if (!db.has_table(Row::kTable)) return;
  }
  db.require_stored(Row::kTable);
  if constexpr (std::is_same_v<Row, CallRow> || std::is_same_v<Row, KernelRow>) {
    Row row;
    return scan_integers(db, Row::kTable, columns_in<Row>(db),
                         std::tuple_size_v<decltype(row.columns())>, [&](const IntegerRow& read) {
                           std::apply([&](auto&... values) { read.read(values...); },
                                      row.columns());
                           visit(row);
                         });
  }
  Statement query =
      db.prepare("SELECT " + columns_in<Row>(db) + " FROM " + db.rows_of(Row::kTable));
  Row row;
  while (query.step()) {
    std::apply([&](auto&... values) { query.read(values...); }, row.columns());
    visit(row);
  }
}

}  // namespace streamcheck

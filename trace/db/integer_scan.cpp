#include "trace/db/integer_scan.h"

#include <sqlite3.h>

#include <future>
#include <vector>

namespace streamcheck {
namespace {

// A few megabytes. The calling thread reads less, since it also takes all the rows in.
constexpr std::int64_t kHelperRows = 32'768;
constexpr std::int64_t kOwnRows = 8'192;

// An aggregate function gets a row's values at half the cost of stepping and asking for each.
class Collector {
 public:
  Collector(const Database& db, std::string_view table, std::string_view columns)
      : query_(prepare(db, table, columns, values_)) {}

  std::span<const std::int64_t> read(std::int64_t first, std::int64_t last) {
    values_.clear();
    query_.run(first, last);
    return values_;
  }

 private:
  static void collect(sqlite3_context* context, int count, sqlite3_value** row) try {
    auto& values = *static_cast<std::vector<std::int64_t>*>(sqlite3_user_data(context));
    for (int i = 0; i < count; ++i) {
      const std::int64_t value = sqlite3_value_int64(row[i]);
      values.push_back(value == 0 && sqlite3_value_type(row[i]) == SQLITE_NULL ? IntegerRow::kNull
                                                                               : value);
    }
  } catch (const std::bad_alloc&) {
    sqlite3_result_error_nomem(context);
  }

  static Statement prepare(const Database& db, std::string_view table, std::string_view columns,
                           std::vector<std::int64_t>& values) {
    sqlite3_create_function(db.handle(), "collect", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, &values,
                            nullptr, collect, [](sqlite3_context*) {});
    return db.prepare("SELECT collect(" + std::string(columns) + ") FROM " + std::string(table) +
                      " WHERE rowid BETWEEN ? AND ?");
  }

  std::vector<std::int64_t> values_;
  Statement query_;
};

// Empty if a writer is waiting for the file: it lets no new reader in.
std::optional<Database> open_again(const Database& db) {
  try {
    Database second(sqlite3_db_filename(db.handle(), "main"),
                    db.immutable() ? Database::Access::kRead : Database::Access::kReadAgain);
    second.execute("PRAGMA busy_timeout = 0; BEGIN");
    second.integer("PRAGMA user_version");
    return second;
  } catch (const SqliteError&) {
    return std::nullopt;
  }
}

}  // namespace

void scan_integer_batches(const Database& db, std::string_view table, std::string_view columns,
                          const std::function<void(std::span<const std::int64_t>)>& take) {
  Collector own(db, table, columns);
  std::int64_t next = db.integer("SELECT min(rowid) FROM " + std::string(table));
  const std::int64_t last = db.integer("SELECT max(rowid) FROM " + std::string(table));
  // Row ids count up from 1, unless the file is strange. A row takes several bytes.
  const bool dense =
      next >= 0 && last < db.integer("PRAGMA page_count") * db.integer("PRAGMA page_size");
  const std::optional<Database> second =
      dense && last - next > kHelperRows ? open_again(db) : std::nullopt;
  if (!second) return take(own.read(next, last));

  Collector helper(*second, table, columns);
  std::vector<std::int64_t> helped;
  for (; next <= last; next += kOwnRows + kHelperRows) {
    auto later = std::async(std::launch::async, [&] {
      return helper.read(next + kOwnRows, next + kOwnRows + kHelperRows - 1);
    });
    take(helped);
    take(own.read(next, next + kOwnRows - 1));
    const std::span values = later.get();
    helped.assign(values.begin(), values.end());
  }
  take(helped);
}

}  // namespace streamcheck

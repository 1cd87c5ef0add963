#pragma once

// A thin RAII layer over SQLite. Every failure is thrown as a SqliteError.

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "trace/cuda/kinds.h"

struct sqlite3;
struct sqlite3_stmt;

namespace streamcheck {

// What every database begins with.
inline constexpr std::string_view kSqliteMark = "SQLite format 3";
// Of the files beside a database that SQLite takes for a part of it.
inline constexpr std::array kJournalSuffixes{"-journal", "-wal"};

class SqliteError : public Error {
 public:
  SqliteError(const std::string& message, int code) : Error(message), code_(code) {}
  // Another connection holds the file.
  bool busy() const;
  // A writer died in the middle of a commit, and only a writable connection can undo that.
  bool needs_recovery() const;

 private:
  int code_;
};

class Statement {
 public:
  Statement(sqlite3* db, std::string_view sql);

  // Binds the values from the first parameter on, runs to the end, and is then ready again.
  template <class... Values>
  void run(const Values&... values) {
    bind_all(values...);
    while (step()) {
    }
  }
  // Text is not copied: it must outlive the last step.
  template <class... Values>
  void bind_all(const Values&... values) {
    [[maybe_unused]] int index = 0;
    (bind(++index, values), ...);
  }
  // False after the last row.
  bool step();

  // Fills the values from the first column on. Text is valid until the next step.
  template <class... Values>
  void read(Values&... values) const {
    int index = 0;
    (get(index++, values), ...);
  }
  std::int64_t integer(int column) const;
  std::optional<std::int64_t> maybe_integer(int column) const;
  std::string_view text(int column) const;

 private:
  void bind(int index, std::int64_t value);
  void bind(int index, const std::optional<std::int64_t>& value);
  void bind(int index, std::string_view value);
  template <class Enum>
    requires std::is_enum_v<Enum>
  void bind(int index, Enum value) {
    bind(index, spelling(value));
  }

  void get(int column, std::int64_t& value) const { value = integer(column); }
  void get(int column, std::optional<std::int64_t>& value) const { value = maybe_integer(column); }
  void get(int column, std::string_view& value) const { value = text(column); }
  template <class Enum>
    requires std::is_enum_v<Enum>
  void get(int column, Enum& value) const {
    value = from_spelling<Enum>(text(column));
  }

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

class Database {
 public:
  // Reading assumes a hostile file: its views and virtual tables do not run.
  enum class Access : std::uint8_t {
    kRead,
    kReadAgain,  // for a file that this process has open: a look at its header would drop our locks
    kWrite,
  };
  Database(const std::filesystem::path& path, Access access);

  // Long enough for the other side's commit or short query, short enough not to look like a hang.
  static constexpr std::chrono::milliseconds kUsualPatience{2000};
  void wait_for_locks(std::chrono::milliseconds patience);
  void execute(const std::string& sql);
  Statement prepare(std::string_view sql) const { return {db_.get(), sql}; }
  // The first column of the first row; 0 if there is none.
  std::int64_t integer(std::string_view sql) const;
  bool has_table(std::string_view table) const;
  // Call before reading a table. Throws if a small file could make its values as large as it likes.
  void require_stored(std::string_view table) const;
  bool has_column(std::string_view table, std::string_view column) const;
  // From here on, readers of that table are to see only some of its rows.
  struct Restriction {
    std::string condition{};
    // Where they all lie, each from its first row to its last. Empty if they may be anywhere.
    std::vector<std::pair<std::int64_t, std::int64_t>> rowids{};
  };
  void restrict(std::string table, Restriction rows) {
    restrictions_[std::move(table)] = std::move(rows);
  }
  // What follows FROM in a query of the table, with any restriction.
  std::string rows_of(std::string_view table) const;
  bool is_restricted(std::string_view table) const { return restrictions_.contains(table); }
  // Quick, and right for a table that was only appended to. 0 if it is missing.
  std::int64_t likely_rows(std::string_view table) const;
  // In bytes, with what is not yet committed.
  std::int64_t size() const;
  bool in_transaction() const;
  bool immutable() const { return immutable_; }
  // For calls that this class does not wrap, and their results.
  sqlite3* handle() const { return db_.get(); }
  void check(int status) const;

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> db_;
  bool immutable_ = false;
  std::map<std::string, Restriction, std::less<>> restrictions_;
};

}  // namespace streamcheck

#include "trace/format/sqlite.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <fstream>
#include <system_error>

#include "base/text.h"

namespace streamcheck {
namespace {

constexpr int kPrimaryCodeMask = 0xff;

[[noreturn]] void fail(sqlite3* db) {
  std::string message = sqlite3_errmsg(db);
  const int code = sqlite3_extended_errcode(db);
  const int primary = code & kPrimaryCodeMask;
  const int system = sqlite3_system_errno(db);
  if ((primary == SQLITE_IOERR || primary == SQLITE_CANTOPEN) && system != 0) {
    message += " (" + std::generic_category().message(system) + ")";
  }
  throw SqliteError(message, code);
}

// Even reading a database in WAL mode makes two files beside it, and fails in a read-only folder.
// If it has no log, nobody is writing it, and it can be read as a plain file.
bool is_settled_wal(const std::string& path) {
  constexpr int kVersionAt = 18;
  constexpr int kWal = 2;
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         !std::filesystem::exists(path + "-wal", ignored) &&
         std::ifstream(path, std::ios::binary).seekg(kVersionAt).get() == kWal;
}

// SQLite would open a pipe, and wait for ever.
void check_journals(const std::string& path) {
  for (const char* suffix : kJournalSuffixes) {
    std::error_code ignored;
    const auto status = std::filesystem::status(path + suffix, ignored);
    if (exists(status) && !is_regular_file(status))
      throw Error(path + suffix + " is not a regular file");
  }
}

std::string immutable_uri(const std::string& path) {
  std::string uri = "file://";
  for (const unsigned char letter : path) uri += letter == '/' ? "/" : "%" + to_hex({&letter, 1});
  return uri + "?immutable=1";
}

void check(int status, sqlite3_stmt* statement) {
  if (status != SQLITE_OK) fail(sqlite3_db_handle(statement));
}

}  // namespace

bool SqliteError::busy() const { return (code_ & kPrimaryCodeMask) == SQLITE_BUSY; }
bool SqliteError::needs_recovery() const { return code_ == SQLITE_READONLY_ROLLBACK; }

Statement::Statement(sqlite3* db, std::string_view sql) : statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* made = nullptr;
  if (sqlite3_prepare_v2(db, sql.data(), static_cast<int>(sql.size()), &made, nullptr) !=
      SQLITE_OK) {
    fail(db);
  }
  statement_.reset(made);
}

bool Statement::step() {
  if (sqlite3_step(statement_.get()) == SQLITE_ROW) return true;
  check(sqlite3_reset(statement_.get()), statement_.get());  // repeats the step's error, if any
  return false;
}

std::int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::optional<std::int64_t> Statement::maybe_integer(int column) const {
  if (sqlite3_column_type(statement_.get(), column) == SQLITE_NULL) return std::nullopt;
  return integer(column);
}

std::string_view Statement::text(int column) const {
  const auto* data = reinterpret_cast<const char*>(sqlite3_column_text(statement_.get(), column));
  if (data == nullptr) return {};
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::bind(int index, std::int64_t value) {
  check(sqlite3_bind_int64(statement_.get(), index, value), statement_.get());
}

void Statement::bind(int index, const std::optional<std::int64_t>& value) {
  if (value) {
    bind(index, *value);
  } else {
    check(sqlite3_bind_null(statement_.get(), index), statement_.get());
  }
}

void Statement::bind(int index, std::string_view value) {
  // A null pointer would bind NULL, not the empty text.
  check(sqlite3_bind_text64(statement_.get(), index, value.empty() ? "" : value.data(),
                            value.size(), SQLITE_STATIC, SQLITE_UTF8),
        statement_.get());
}

Database::Database(const std::filesystem::path& path, Access access)
    : db_(nullptr, sqlite3_close_v2) {
  const int mode =
      access != Access::kWrite ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* opened = nullptr;
  // An absolute path cannot be mistaken for a `file:` URI or for `:memory:`. Journals lie beside
  // the file itself, not beside a link to it.
  const std::string name = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  check_journals(name);
  immutable_ = access == Access::kRead && is_settled_wal(name);
  const int status =
      sqlite3_open_v2((immutable_ ? immutable_uri(name) : name).c_str(), &opened,
                      mode | SQLITE_OPEN_NOMUTEX | (immutable_ ? SQLITE_OPEN_URI : 0), nullptr);
  db_.reset(opened);
  check(status);
  wait_for_locks(kUsualPatience);
  if (access != Access::kWrite) {
    sqlite3_db_config(opened, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
    sqlite3_db_config(opened, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
    sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
    sqlite3_drop_modules(opened, nullptr);
    // No name is this long.
    constexpr int kLongestValue = 16 << 20;
    sqlite3_limit(opened, SQLITE_LIMIT_LENGTH, kLongestValue);
    execute("PRAGMA cell_size_check = ON");
  }
}

void Database::execute(const std::string& sql) {
  check(sqlite3_exec(db_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t Database::integer(std::string_view sql) const {
  Statement query = prepare(sql);
  return query.step() ? query.integer(0) : 0;
}

bool Database::has_table(std::string_view table) const {
  Statement query = prepare("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?");
  query.bind_all(table);
  return query.step();
}

void Database::require_stored(std::string_view table) const {
  Statement query =
      prepare("SELECT name FROM pragma_table_xinfo(?) WHERE hidden OR length(dflt_value) > 64");
  query.bind_all(table);
  if (query.step())
    throw Error("its column " + std::string(table) + "." + std::string(query.text(0)) +
                " is computed, which no trace's is");
}

void Database::wait_for_locks(std::chrono::milliseconds patience) {
  sqlite3_busy_timeout(db_.get(), static_cast<int>(patience.count()));
}

bool Database::has_column(std::string_view table, std::string_view column) const {
  Statement query = prepare("SELECT 1 FROM pragma_table_info(?) WHERE name = ?");
  query.bind_all(table, column);
  return query.step();
}

std::string Database::rows_of(std::string_view table) const {
  const auto found = restrictions_.find(table);
  if (found == restrictions_.end()) return std::string(table);
  std::vector<std::string> places;
  for (const auto& [first, last] : found->second.rowids)
    places.push_back(fmt::format("rowid BETWEEN {} AND {}", first, last));
  if (places.empty()) places.emplace_back("1");
  return fmt::format("{} WHERE ({}) AND ({})", table, fmt::join(places, " OR "),
                     found->second.condition);
}

std::int64_t Database::likely_rows(std::string_view table) const {
  constexpr std::int64_t kSmallestRow = 16;
  if (!has_table(table)) return 0;
  if (const auto found = restrictions_.find(table);
      found != restrictions_.end() && !found->second.rowids.empty())
    return integer("SELECT count(*) FROM " + rows_of(table));
  return std::clamp<std::int64_t>(integer("SELECT max(rowid) FROM " + std::string(table)), 0,
                                  size() / kSmallestRow);
}

std::int64_t Database::size() const {
  return integer("PRAGMA page_count") * integer("PRAGMA page_size");
}

void Database::check(int status) const {
  if (status != SQLITE_OK) fail(db_.get());
}

bool Database::in_transaction() const { return sqlite3_get_autocommit(db_.get()) == 0; }

}  // namespace streamcheck

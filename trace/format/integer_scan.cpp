#include "trace/format/integer_scan.h"

#include <sqlite3.h>

#include <algorithm>
#include <condition_variable>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace streamcheck {
namespace {

// A chunk stays in the cache, and the threads rarely have to meet.
constexpr std::int64_t kChunkRows = 4096;
constexpr std::int64_t kChunksAhead = 16;

using Values = std::vector<std::int64_t>;

// An aggregate function gets a row's values at half the cost of stepping and asking for each.
class Collector {
 public:
  Collector(const Database& db, std::string_view table, std::string_view columns)
      : restricted_(db.is_restricted(table)), query_(prepare(db, table, columns, values_)) {}

  // Of a restricted table it reads all that is left, whatever it is asked for.
  Values read(std::int64_t first, std::int64_t last) {
    restricted_ ? query_.run() : query_.run(first, last);
    Values values = std::exchange(values_, {});
    values_.reserve(values.size());
    return values;
  }

 private:
  static void collect(sqlite3_context* context, int count, sqlite3_value** row) try {
    auto& values = *static_cast<Values*>(sqlite3_user_data(context));
    for (int i = 0; i < count; ++i) {
      const std::int64_t value = sqlite3_value_int64(row[i]);
      values.push_back(value == 0 && sqlite3_value_type(row[i]) == SQLITE_NULL ? IntegerRow::kNull
                                                                               : value);
    }
  } catch (const std::bad_alloc&) {
    sqlite3_result_error_nomem(context);
  }

  static Statement prepare(const Database& db, std::string_view table, std::string_view columns,
                           Values& values) {
    db.check(sqlite3_create_function(db.handle(), "collect", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                                     &values, nullptr, collect, [](sqlite3_context*) {}));
    return db.prepare("SELECT collect(" + std::string(columns) + ") FROM " + db.rows_of(table) +
                      (db.is_restricted(table) ? "" : " WHERE rowid BETWEEN ? AND ?"));
  }

  Values values_;
  bool restricted_;
  Statement query_;
};

// Hands chunks out to whichever thread is free, and gives their values back in order.
class Chunks {
 public:
  Chunks(std::int64_t first_row, std::int64_t last_row)
      : first_row_(first_row), count_((last_row - first_row) / kChunkRows + 1) {}

  // For the thread that helps.
  void read_ahead(Collector& collector) {
    const Stopper on_failure{this};
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return stopped_ || may_claim(); });
      if (stopped_) return;
      read_one(collector, lock);
    }
  }

  // Reads along whenever the next chunk is not there yet. It ends early if the other thread fails.
  void take_all(Collector& collector, const TakeValues& take) {
    const Stopper at_end{this};
    std::unique_lock lock(mutex_);
    while (taken_ < count_ && !stopped_) {
      if (const auto next = done_.extract(taken_)) {
        ++taken_;
        changed_.notify_all();
        lock.unlock();
        take(next.mapped());
        lock.lock();
      } else if (may_claim()) {
        read_one(collector, lock);
      } else {
        changed_.wait(lock);
      }
    }
  }

 private:
  struct Stop {
    void operator()(Chunks* chunks) const {
      const std::scoped_lock lock(chunks->mutex_);
      chunks->stopped_ = true;
      chunks->changed_.notify_all();
    }
  };
  using Stopper = std::unique_ptr<Chunks, Stop>;

  bool may_claim() const { return claimed_ < std::min(count_, taken_ + kChunksAhead); }

  void read_one(Collector& collector, std::unique_lock<std::mutex>& lock) {
    const std::int64_t chunk = claimed_++;
    const std::int64_t first = first_row_ + chunk * kChunkRows;
    lock.unlock();
    Values values = collector.read(first, first + kChunkRows - 1);
    lock.lock();
    done_.emplace(chunk, std::move(values));
    changed_.notify_all();
  }

  std::int64_t first_row_;
  std::int64_t count_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::int64_t claimed_ = 0;
  std::int64_t taken_ = 0;
  std::map<std::int64_t, Values> done_;
  bool stopped_ = false;
};

// Empty if a writer is waiting for the file: it lets no new reader in.
std::optional<Database> open_again(const std::string& path, bool immutable) {
  try {
    Database second(path, immutable ? Database::Access::kRead : Database::Access::kReadAgain);
    second.wait_for_locks({});
    second.execute("BEGIN");
    second.integer("PRAGMA user_version");
    return second;
  } catch (const SqliteError&) {
    return std::nullopt;
  }
}

}  // namespace

void scan_integer_batches(const Database& db, std::string_view table, std::string_view columns,
                          const TakeValues& take) {
  Collector own(db, table, columns);
  const std::int64_t first = db.integer("SELECT min(rowid) FROM " + std::string(table));
  const std::int64_t last = db.integer("SELECT max(rowid) FROM " + std::string(table));
  // Row ids count up from 1, unless the file is strange. A row takes several bytes.
  if (db.is_restricted(table) || first < 0 || last < first || last >= db.size())
    return take(own.read(first, last));

  Chunks chunks(first, last);
  if (last - first <= kChunkRows) return chunks.take_all(own, take);
  // Opened by the thread that uses it, so that its memory shares no cache line with ours.
  auto helper = std::async(
      std::launch::async, [&, path = std::string(sqlite3_db_filename(db.handle(), "main"))] {
        if (const std::optional<Database> second = open_again(path, db.immutable())) {
          Collector other(*second, table, columns);
          chunks.read_ahead(other);
        }
      });
  chunks.take_all(own, take);
  helper.get();
}

}  // namespace streamcheck

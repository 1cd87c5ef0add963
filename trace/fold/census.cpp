#include "trace/fold/census.h"

#include <fmt/format.h>
#include <tsl/robin_map.h>

#include <map>

#include "trace/format/integer_scan.h"

namespace streamcheck {
namespace {

// 10 MB. Past that, each is joined with its neighbour.
constexpr std::size_t kMostBuckets = std::size_t{1} << 15;
// As many as a recording has stacks. Any more are in no sort.
constexpr std::size_t kMostSorts = 100'000;
// A row outside these is left to the reader of the whole file, which counts it as damaged.
constexpr Ns kLatest = Ns{1} << 61;

class Counter {
 public:
  // False if the file cannot be folded.
  bool count(const Database& db, const FileLayout& layout, std::size_t table) {
    const FileLayout::Counted& counted = layout.counted[table];
    if (!db.has_table(counted.table)) return true;
    db.require_stored(counted.table);
    const bool is_call = table == 0;
    const std::string columns = fmt::format("rowid, {}, start, {}, {}, {}{}{}", layout.correlation,
                                            layout.duration, counted.owner, counted.sort,
                                            is_call ? ", " : "", is_call ? layout.function : "");
    bool fits = true;
    scan_integers(db, counted.table, columns, is_call ? 7 : 6, [&](const IntegerRow& values) {
      Row row;
      values.read(row.rowid, row.id, row.start, row.duration, row.owner, row.sort);
      const bool sound = row.id > 0 && row.start > -kLatest && row.start < kLatest &&
                         row.duration >= 0 && row.duration < kLatest;
      if (is_call) {
        if (sound && row.owner == owner_ >> kDeviceBits) add_call(row, values.integer(6));
        return;
      }
      if (!has_owner_) owner_ = row.owner;
      has_owner_ = true;
      fits = fits && sound && row.owner == owner_;
      if (fits) add_work(row, table, counted.kind);
    });
    return fits;
  }

  Census finish() && {
    Census census;
    Bucket waiting;  // work whose calls are not there goes with the next that are
    for (auto& [key, bucket] : buckets_) {
      waiting.add(bucket);
      if (waiting.call_starts.empty()) continue;
      // Another thread's long polling loop can have an early start and a late id.
      if (!census.buckets.empty())
        waiting.call_starts.first =
            std::max(waiting.call_starts.first, census.buckets.back().call_starts.first);
      census.buckets.push_back(std::exchange(waiting, {}));
    }
    if (!census.buckets.empty()) census.buckets.back().add(waiting);
    for (const auto& [key, sort] : sorts_) census.sorts.push_back(sort);
    std::ranges::sort(census.sorts, {}, [](const Census::Sort& one) { return one.ids.first; });
    return census;
  }

 private:
  struct Row {
    Int rowid = 0;
    Int id = 0;
    Ns start = 0;
    Ns duration = 0;
    Int owner = 0;
    Int sort = 0;
  };

  Bucket& bucket_of(const Row& row, std::size_t table) {
    if (last_ == nullptr || row.id >> shift_ != last_key_) {
      while (buckets_.size() >= kMostBuckets) coarsen();
      last_key_ = row.id >> shift_;
      last_ = &buckets_.try_emplace(buckets_.end(), last_key_)->second;
    }
    last_->ids.add({row.id, row.id});
    last_->rowids[table].add({row.rowid, row.rowid});
    return *last_;
  }

  void coarsen() {
    constexpr int kStep = 2;
    std::map<Int, Bucket> fewer;
    for (const auto& [key, bucket] : buckets_)
      fewer.try_emplace(fewer.end(), key >> kStep)->second.add(bucket);
    buckets_ = std::move(fewer);
    shift_ += kStep;
  }

  void add_sort(const Row& row, std::uint64_t family) {
    constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
    const std::uint64_t mixed = (family * kOdd + static_cast<std::uint64_t>(row.sort)) * kOdd;
    const std::uint64_t key = mixed ^ mixed >> 32;
    if (sorts_.size() >= kMostSorts && !sorts_.contains(key)) return;
    Census::Sort& sort = sorts_[key];
    sort.ids.add({row.id, row.id});
    sort.time += static_cast<double>(row.duration);
  }

  void add_call(const Row& row, Int function) {
    Bucket& bucket = bucket_of(row, 0);
    bucket.call_starts.add({row.start, row.start});
    const std::size_t slot =
        functions_.try_emplace(function, std::min(functions_.size(), Bucket::kFunctions - 1))
            .first->second;
    bucket.call_time[slot] += static_cast<double>(row.duration);
    add_sort(row, Bucket::kMostTables + static_cast<std::uint64_t>(function));
  }

  void add_work(const Row& row, std::size_t table, OpKind kind) {
    Bucket& bucket = bucket_of(row, table);
    bucket.work.add({row.start, row.start + row.duration});
    ++bucket.operations[static_cast<std::size_t>(kind)];
    bucket.work_time[static_cast<std::size_t>(kind)] += static_cast<double>(row.duration);
    if (kind == OpKind::kCopy) add_sort(row, table);
  }

  std::map<Int, Bucket> buckets_;
  int shift_ = 0;
  Int last_key_ = 0;
  Bucket* last_ = nullptr;
  tsl::robin_map<std::uint64_t, Census::Sort> sorts_;
  tsl::robin_map<Int, std::size_t> functions_;
  Int owner_ = 0;
  bool has_owner_ = false;
};

}  // namespace

void Bucket::add(const Bucket& other) {
  ids.add(other.ids);
  call_starts.add(other.call_starts);
  work.add(other.work);
  for (std::size_t i = 0; i < rowids.size(); ++i) rowids[i].add(other.rowids[i]);
  for (std::size_t i = 0; i < operations.size(); ++i) {
    operations[i] += other.operations[i];
    work_time[i] += other.work_time[i];
  }
  for (std::size_t i = 0; i < call_time.size(); ++i) call_time[i] += other.call_time[i];
}

std::optional<Census> take_census(const Database& db, const FileLayout& layout) {
  Counter counter;
  // The calls come last, when it is known whose they must be.
  for (std::size_t i = 1; i <= layout.counted.size(); ++i) {
    if (!counter.count(db, layout, i % layout.counted.size())) return std::nullopt;
  }
  Census census = std::move(counter).finish();
  if (census.buckets.empty()) return std::nullopt;
  return census;
}

}  // namespace streamcheck

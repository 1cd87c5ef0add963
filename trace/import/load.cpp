#include "trace/import/load.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/system.h"
#include "trace/builder/builder.h"
#include "trace/format/format.h"
#include "trace/import/importers.h"
#include "trace/input/foreign.h"
#include "trace/input/input.h"

namespace streamcheck {

Evidence recorder_evidence() {
  return {.stream_flags = true,
          .event_links = true,
          .environment = true,
          .driver_overheads = true,
          .polling = true,
          .local_memory = true,
          .between_calls = Evidence::BetweenCalls::kStacks};
}

bool is_streamcheck_trace(const Database& db) {
  return db.integer("PRAGMA application_id") == kApplicationId;
}

void read_streamcheck_trace(const Database& db, TraceBuilder& builder) {
  if (const Int version = db.integer("PRAGMA user_version"); version != kFormatVersion) {
    throw Error("it has trace format " + std::to_string(version) + ", and this streamcheck reads " +
                    std::to_string(kFormatVersion),
                "read it with a newer streamcheck");
  }
  builder.expect(db.likely_rows("calls"),
                 db.likely_rows("kernels") + db.likely_rows("copies") + db.likely_rows("memsets"));
  for_each_row_type([&]<class Row>(const Row&) {
    for_each_row<Row>(db, [&](const Row& row) { builder.add(row); });
  });
}

namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKnownFormats =
    "streamcheck reads its own traces, Nsight Systems SQLite exports and PyTorch profiler JSON";

const FileLayout& own_layout() {
  constexpr std::string_view kOwner = "process << 10 | device";
  constexpr std::string_view kEnd = "start + duration";
  static_assert(kDeviceBits == 10);
  static const FileLayout kLayout{
      .correlation = "correlation",
      .duration = "duration",
      .function = "api",
      .counted = {{CallRow::kTable, "process", "stack"},
                  {KernelRow::kTable, kOwner, "0", OpKind::kKernel},
                  {CopyRow::kTable, kOwner, "source = 'pageable' OR destination = 'pageable'",
                   OpKind::kCopy},
                  {MemsetRow::kTable, kOwner, "0", OpKind::kMemset}},
      .by_correlation = {HashRow::kTable},
      .by_time = {{RangeRow::kTable, kEnd},
                  {OverheadRow::kTable, kEnd},
                  {MigrationRow::kTable, kEnd},
                  {SampleRow::kTable, kEnd},
                  {CollectiveRow::kTable, "start"}}};
  return kLayout;
}

// A program that allocates in its loop has rows of these for every step.
void restrict_memory(Database& db, const Fold& fold) {
  if (!fold || !db.has_table(AllocationRow::kTable)) return;
  std::vector<std::string> wanted;
  for (const Fold::Stretch& stretch : fold.stretches) {
    wanted.push_back(fmt::format(
        "start BETWEEN {0} AND {1} OR rowid IN (SELECT rowid FROM (SELECT rowid, max(start) FROM "
        "allocations WHERE start < {0} GROUP BY address))",
        stretch.start, stretch.last_issue));
  }
  db.restrict(std::string(AllocationRow::kTable), {fmt::format("{}", fmt::join(wanted, " OR "))});
  db.restrict(
      std::string(OperandRow::kTable),
      {fmt::format("operands IN (SELECT operands FROM {} UNION SELECT operands FROM graph_nodes)",
                   db.rows_of(CallRow::kTable))});
}

Evidence read_sqlite(const fs::path& path, Database::Access access, const Selection& selection,
                     TraceBuilder& builder) {
  Database db(path, access);
  db.execute("BEGIN");  // one moment's view of a file that may still be written
  if (is_streamcheck_trace(db)) {
    if (db.integer("PRAGMA user_version") == kFormatVersion)
      restrict_memory(db, builder.fold() = select_rows(db, own_layout(), selection));
    read_streamcheck_trace(db, builder);
    return recorder_evidence();
  }
  if (is_nsys_export(db)) {
    builder.fold() = select_rows(db, nsys_layout(), selection);
    return import_nsys(db, builder);
  }
  refuse_foreign(db);
  throw Error("it is a SQLite database, but not a trace", std::string(kKnownFormats));
}

// A journal can end with the name of another, which SQLite deletes when it has undone the commit.
// A trace's never does.
bool names_another_file(const fs::path& journal) {
  constexpr std::string_view kMark = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7";
  std::string end(kMark.size(), '\0');
  std::ifstream(journal, std::ios::binary)
      .seekg(-std::ssize(end), std::ios::end)
      .read(end.data(), std::ssize(end));
  return end == kMark;
}

// Undoing a commit that the writer died in means writing, so that is done to a copy.
Evidence read_recovered_copy(const fs::path& path, const Selection& selection,
                             TraceBuilder& builder) {
  const TemporaryFolder folder(fs::temp_directory_path() / "streamcheck");
  const fs::path copy = folder.path() / "trace";
  for (const char* suffix : {"", "-journal"}) {
    fs::copy_file(fs::canonical(path).string() + suffix, copy.string() + suffix);
    fs::permissions(copy.string() + suffix, fs::perms::owner_write, fs::perm_options::add);
  }
  if (names_another_file(copy.string() + "-journal"))
    throw Error("the journal beside it is not one that a recording leaves", "move that file away");
  Database(copy, Database::Access::kWrite).integer("PRAGMA user_version");
  return read_sqlite(copy, Database::Access::kRead, selection, builder);
}

// The least of the machine's, the container's and what `ulimit -v` allows.
Int usable_memory() {
  Int bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  if (Int most = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> most)
    bytes = std::min(bytes, most);
  if (rlimit space{};
      getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < static_cast<rlim_t>(bytes))
    bytes = static_cast<Int>(space.rlim_cur);
  return bytes;
}

Evidence read_database(const fs::path& path, const Selection& selection, TraceBuilder& builder) {
  try {
    return read_sqlite(path, Database::Access::kRead, selection, builder);
  } catch (const SqliteError& error) {
    if (error.needs_recovery()) return read_recovered_copy(path, selection, builder);
    if (error.busy()) throw Error("another program has it locked", "try again when that is done");
    throw Error(std::string("it is damaged or cut short: ") + error.what());
  }
}

Evidence read_any(const fs::path& name, const Selection& selection, TraceBuilder& builder) {
  const std::string start = first_bytes(name);
  if (start.empty()) throw Error("it is empty");
  const bool is_database = start.starts_with(kSqliteMark);
  if (is_database || is_nsys_report(start, name)) {
    // Neither can be read as a stream.
    std::optional<TemporaryFolder> folder;
    const auto scratch = [&](const char* file) {
      if (!folder) folder.emplace(fs::temp_directory_path() / "streamcheck");
      return folder->path() / file;
    };
    fs::path file = seekable_file(name);
    if (Input input(file); input.is_packed()) save(input, file = scratch("unpacked"));
    if (is_database) return read_database(file, selection, builder);
    export_nsys_report(file, name, scratch("export.sqlite"));
    return read_database(scratch("export.sqlite"), selection, builder);
  }
  if (start.starts_with(kSummaryMark))
    throw Error(
        "it is a summary, which only `report` reads, as text or JSON and with no --range, --from, "
        "--to or --exact",
        "give the whole trace");
  refuse_foreign(start);
  if (may_be_kineto(start)) return import_kineto(name, builder);
  throw Error("it is not a trace", std::string(kKnownFormats));
}

}  // namespace

Trace load_trace(const fs::path& path, const NameAddresses& name_addresses,
                 const Selection& selection) {
  try {
    TraceBuilder builder(usable_memory());
    const Evidence evidence = read_any(path, selection, builder);
    if (name_addresses) name_addresses(builder.stacks());
    return std::move(builder).finish(evidence);
  } catch (const Error& error) {
    throw Error("cannot read " + path.string() + ": " + error.what(), error.hint());
  }
}

}  // namespace streamcheck

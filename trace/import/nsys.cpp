#include "trace/import/importers.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "trace/import/json_events.h"
#include "trace/import/nsys.h"

namespace streamcheck {
namespace {

// Nsight Systems lists the migrations of managed memory among the copies, with kinds of its own.
Direction migration_direction(Int copy_kind) {
  constexpr Int kToDevice = 11;
  constexpr Int kToHost = 12;
  constexpr Int kBetweenDevices = 13;
  switch (copy_kind) {
    case kToDevice: return Direction::kUpload;
    case kToHost: return Direction::kDownload;
    case kBetweenDevices: return Direction::kPeer;
    default: return Direction::kUnknown;
  }
}

class Importer : NsysTables {
 public:
  Importer(const Database& db, TraceBuilder& builder)
      : NsysTables(db), builder_(builder), ids_(builder) {}

  Evidence run() {
    const auto rows = [&](const std::string& kind) {
      return db_.likely_rows("CUPTI_ACTIVITY_KIND_" + kind);
    };
    builder_.expect(rows("RUNTIME"), rows("KERNEL") + rows("MEMCPY") + rows("MEMSET"));
    read_streams();
    read_kernels();
    read_copies_and_memsets();
    read_targets();
    read_calls();
    import_nsys_samples(*this, calling_threads_, ids_, builder_);
    read_ranges();
    read_overheads();
    read_processes_and_devices();
    evidence_.event_links = records_ == 0 || linked_records_ > 0;
    return evidence_;
  }

 private:
  // Where a synchronization or event row says that a call went.
  struct Target {
    Int context = 0;
    MaybeInt stream{};
    MaybeInt event{};
  };

  static constexpr int kWorkColumns = 8;
  // The visitor reads its own columns from kWorkColumns on, and returns whether the row is work.
  template <class Row, class Visit>
  void each_work(std::string_view table, const Columns& own, Visit visit) {
    Columns columns{"globalPid", "correlationId", "start",    "end",
                    "deviceId",  "contextId",     "streamId", "graphNodeId"};
    columns.insert(columns.end(), own.begin(), own.end());
    std::optional<std::pair<Int, Int>> last_used;
    each_of_integers(table, columns, [&](const IntegerRow& query) {
      Row row;
      Ns end = 0;
      query.read(row.process, row.correlation, row.start, end, row.device, row.context, row.stream,
                 row.graph_node);

      row.process = pid_of(row.process);
      row.duration = length(row.start, end);
      if (row.graph_node == 0) row.graph_node.reset();
      if (const std::pair used(row.process, row.device); std::exchange(last_used, used) != used)
        used_devices_.insert(used);
      if (visit(query, row)) builder_.add(row);
    });
  }

  void read_streams() {
    each("TARGET_INFO_CUDA_STREAM", {"processId", "contextId", "streamId", "flag", "priority"},
         [&](const Statement& row) {
           builder_.add(StreamRow{row.integer(0), row.integer(1), row.integer(2),
                                  stream_from_cupti(row.integer(3)),
                                  static_cast<std::int32_t>(row.integer(4))});
           evidence_.stream_flags = true;
         });
    const auto add_legacy = [&](const Statement& row) {
      builder_.add(StreamRow{row.integer(0), row.integer(1), row.integer(2), StreamKind::kLegacy});
    };
    each("TARGET_INFO_CUDA_NULL_STREAM", {"processId", "contextId", "streamId"}, add_legacy);
    each("TARGET_INFO_CUDA_CONTEXT_INFO", {"processId", "contextId", "nullStreamId"}, add_legacy);
  }

  void read_kernels() {
    each_work<KernelRow>(
        "CUPTI_ACTIVITY_KIND_KERNEL",
        {"demangledName", "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ",
         "registersPerThread", "staticSharedMemory", "dynamicSharedMemory", "localMemoryTotal"},
        [&](const IntegerRow& query, KernelRow& row) {
          int column = kWorkColumns;
          const auto next = [&] { return query.integer(column++); };
          const Int name = next();
          const ShapeRow shape{row.process,
                               0,
                               string(name),
                               next(),
                               next(),
                               next(),
                               next(),
                               next(),
                               next(),
                               next(),
                               low_id(next()) + low_id(next()),
                               next()};
          row.shape = ids_.shape(name, shape);
          evidence_.local_memory = evidence_.local_memory || shape.local_pool_bytes != 0;
          return true;
        });
    Int graphs = 0;
    each_work<KernelRow>(
        "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", {}, [&](const IntegerRow&, KernelRow& row) {
          row.shape = ids_.shape(-1, {.process = row.process, .name = kWholeGraph});
          ++graphs;
          return true;
        });
    if (graphs > 0) {
      builder_.warn(std::to_string(graphs) +
                    " CUDA graph launches were recorded whole and count as one kernel each; "
                    "nsys profile --cuda-graph-trace=node shows their nodes");
    }
  }

  void read_copies_and_memsets() {
    each_work<CopyRow>(
        "CUPTI_ACTIVITY_KIND_MEMCPY", {"bytes", "copyKind", "srcKind", "dstKind", "migrationCause"},
        [&](const IntegerRow& query, CopyRow& row) {
          // Memory kinds are one below CUPTI's.
          const auto memory = [&](int column) {
            return memory_from_cupti(low_id(query.maybe_integer(column).value_or(-1)) + 1);
          };
          row.bytes = query.integer(kWorkColumns);
          row.direction = direction_from_cupti(query.integer(kWorkColumns + 1));
          row.source = memory(kWorkColumns + 2);
          row.destination = memory(kWorkColumns + 3);
          const Direction moved = migration_direction(query.integer(kWorkColumns + 1));
          if (moved == Direction::kUnknown) return true;
          // The program asked for a prefetch, so that is no fault.
          constexpr Int kPrefetchedByUser = 1;
          if (query.integer(kWorkColumns + 4) != kPrefetchedByUser)
            builder_.add(MigrationRow{row.process, row.start, row.duration, row.bytes, moved});
          evidence_.migrations = true;
          return false;
        });
    each_work<MemsetRow>("CUPTI_ACTIVITY_KIND_MEMSET", {"bytes"},
                         [](const IntegerRow& query, MemsetRow& row) {
                           row.bytes = query.integer(kWorkColumns);
                           return true;
                         });
  }

  static std::uint64_t call_key(Int process, Int correlation) {
    return (static_cast<std::uint64_t>(process) << 32) | static_cast<std::uint32_t>(correlation);
  }

  // `syncType` is wrong in several versions, so the call's name says what these rows mean.
  void read_targets() {
    for (const auto* table :
         {"CUPTI_ACTIVITY_KIND_CUDA_EVENT", "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION"}) {
      each(table, {"globalPid", "correlationId", "contextId", "streamId", "eventId"},
           [&](const Statement& row) {
             const auto id = [&](int column) { return applicable(row.maybe_integer(column)); };
             targets_[call_key(pid_of(row.integer(0)), row.integer(1))] = {row.integer(2), id(3),
                                                                           id(4)};
           });
    }
  }

  void read_calls() {
    std::set<std::string_view> suffixed;
    for (const auto& [id, name] : strings_) {
      if (name.starts_with("cuda") && plain_api_name(name) != name)
        suffixed.insert(plain_api_name(name));
    }
    // 2022.2 has some calls twice, with and without the suffix that runtime calls otherwise have.
    std::map<std::uint64_t, CallRow> plain_twins;
    std::vector<std::uint64_t> seen;
    const bool has_twins = std::ranges::any_of(
        strings_, [&](const auto& entry) { return suffixed.contains(entry.second); });
    const NsysChains chains = read_chains(*this, "CUDA_CALLCHAINS", [](Int) { return true; });
    Int last_thread = -1;
    tsl::robin_map<Int, Interner::Api> apis;  // by process and name
    each_of_integers(
        "CUPTI_ACTIVITY_KIND_RUNTIME",
        {"globalTid", "correlationId", "start", "end", "nameId", "returnValue", "callchainId"},
        [&](const IntegerRow& query) {
          CallRow row;
          Ns end = 0;
          Int name = 0;
          MaybeInt chain;
          query.read(row.thread, row.correlation, row.start, end, name, row.result, chain);
          if (std::exchange(last_thread, row.thread) != row.thread)
            calling_threads_.insert(row.thread);
          row.process = pid_of(row.thread);
          row.thread = low_id(row.thread);
          row.duration = length(row.start, end);
          const auto [known, is_new] =
              apis.try_emplace(static_cast<Int>(call_key(row.process, name)));
          if (is_new) known.value() = ids_.api(row.process, string(name));
          const Interner::Api api = known->second;
          if (!api.worth_keeping(row.duration)) return;
          row.api = api.id;
          if (const MaybeInt frame = chains.frame(ids_, row.process, chain))
            row.stack = ids_.stack(row.process, *frame);
          const std::uint64_t key = call_key(row.process, row.correlation);
          aim(row, key, api.kind);
          if (has_twins && suffixed.contains(string(name))) {
            plain_twins[key] = row;
            return;
          }
          if (has_twins) seen.push_back(key);
          builder_.add(row);
        });
    for (const std::uint64_t key : seen) plain_twins.erase(key);
    for (const auto& [key, row] : plain_twins) builder_.add(row);
  }

  void aim(CallRow& row, std::uint64_t key, CallKind kind) {
    const bool is_record = kind == CallKind::kEventRecord;
    records_ += is_record ? 1 : 0;
    if (kind == CallKind::kLaunch) return;
    const auto target = targets_.find(key);
    if (target == targets_.end()) return;
    linked_records_ += is_record ? 1 : 0;
    row.context = target->second.context;
    row.stream = target->second.stream;
    row.event = target->second.event;
  }

  void read_ranges() {
    each("NVTX_EVENTS", {"globalTid", "start", "end", "text", "textId", "jsonText"},
         [&](const Statement& row) {
           if (!row.maybe_integer(2)) return;  // a mark, or a name for a thread or category
           const RangeRow range{pid_of(row.integer(0)), low_id(row.integer(0)), row.integer(1),
                                length(row.integer(1), row.integer(2)),
                                row.maybe_integer(4) ? string(row.integer(4)) : row.text(3)};
           builder_.add(range);
           if (range.name.starts_with("nccl") && !row.text(5).empty())
             read_payload(range, flatten_json(std::string(row.text(5))));
         });
  }

  // An export has these only with --include-json=true.
  void read_payload(const RangeRow& range, const JsonObject& payload) {
    using namespace nccl_payload;
    MaybeInt communicator;
    const std::string_view id = payload.text(kCommunicator);
    if (std::uint64_t number = 0; std::from_chars(id.begin(), id.end(), number).ec == std::errc())
      communicator = static_cast<Int>(number);
    const MaybeInt ranks = payload.integer(kRanks);
    const MaybeInt rank = payload.integer(kRank);
    if (communicator && ranks && rank) {
      builder_.add(CommunicatorRow{range.process, *communicator, *ranks, *rank});
      places_[range.process] = std::max(places_[range.process], std::pair(*ranks, rank));
    }
    const CollectiveKind kind = collective_named(range.name);
    if (kind == CollectiveKind::kUnknown) return;
    builder_.add(
        CollectiveRow{range.process, range.thread, range.start, kind,
                      payload.integer(kBytes).value_or(payload.integer(kOlderBytes).value_or(0)),
                      payload.integer(kPeer), communicator});
  }

  void read_overheads() {
    for (const auto* table : {"CUPTI_ACTIVITY_KIND_OVERHEAD", "PROFILER_OVERHEAD"}) {
      each(table, {"globalTid", "start", "end", "nameId"}, [&](const Statement& row) {
        builder_.add(OverheadRow{pid_of(row.integer(0)), low_id(row.integer(0)), row.integer(1),
                                 length(row.integer(1), row.integer(2)),
                                 overhead_kind(string(row.integer(3)))});
      });
    }
    evidence_.driver_overheads = db_.has_table("CUPTI_ACTIVITY_KIND_OVERHEAD");
  }

  void read_processes_and_devices() {
    std::map<Int, std::string> commands;
    each("PROCESSES", {"pid", "name"},
         [&](const Statement& row) { commands[row.integer(0)] = row.text(1); });
    std::map<std::pair<Int, Int>, Int> gpu_of;
    each("TARGET_INFO_CUDA_DEVICE", {"pid", "cudaId", "gpuId"}, [&](const Statement& row) {
      if (row.maybe_integer(2)) gpu_of[{row.integer(0), row.integer(1)}] = row.integer(2);
    });
    for (const auto& [pid, device] : used_devices_) {
      builder_.add(ProcessRow{.process = pid,
                              .pid = pid,
                              .command = commands[pid],
                              .rank = places_[pid].second,
                              .complete = 1});
    }
    each("TARGET_INFO_GPU",
         {"name", "uuid", "computeMajor", "computeMinor", "smCount", "maxWarpsPerSm",
          "maxBlocksPerSm", "maxRegistersPerSm", "maxShmemPerSm", "asyncEngines", "id", "cuDevice"},
         [&](const Statement& query) {
           DeviceRow row;
           Int gpu = 0;
           MaybeInt cuda_number;
           query.read(row.name, row.uuid, row.compute_major, row.compute_minor, row.sms,
                      row.warps_per_sm, row.blocks_per_sm, row.registers_per_sm,
                      row.shared_bytes_per_sm, row.copy_engines, gpu, cuda_number);
           for (const auto& used : used_devices_) {
             const auto mapped = gpu_of.find(used);
             if (mapped != gpu_of.end() ? mapped->second != gpu
                                        : used.second != cuda_number.value_or(gpu)) {
               continue;
             }
             std::tie(row.process, row.device) = used;
             builder_.add(row);
           }
         });
  }

  TraceBuilder& builder_;
  Interner ids_;
  Evidence evidence_;
  std::set<Int> calling_threads_;  // by their global ids
  std::unordered_map<std::uint64_t, Target> targets_;
  std::set<std::pair<Int, Int>> used_devices_;
  // The size of each process's largest communicator, and its rank there.
  std::map<Int, std::pair<Int, MaybeInt>> places_;
  Int records_ = 0;
  Int linked_records_ = 0;
};

}  // namespace

bool is_nsys_export(const Database& db) { return db.has_table("StringIds"); }

const FileLayout& nsys_layout() {
  // See pid_of().
  constexpr std::string_view kOwner = "(globalPid >> 24 & 16777215) << 10 | deviceId";
  static_assert(kIdBits == 24 && kDeviceBits == 10);
  static const FileLayout kLayout{
      .correlation = "correlationId",
      .duration = "[end] - start",
      .function = "nameId",
      .counted = {{"CUPTI_ACTIVITY_KIND_RUNTIME", "globalTid >> 24 & 16777215", "0"},
                  {"CUPTI_ACTIVITY_KIND_KERNEL", kOwner, "0", OpKind::kKernel},
                  {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", kOwner, "0", OpKind::kKernel},
                  {"CUPTI_ACTIVITY_KIND_MEMCPY", kOwner, "copyKind << 16 | srcKind << 8 | dstKind",
                   OpKind::kCopy},
                  {"CUPTI_ACTIVITY_KIND_MEMSET", kOwner, "0", OpKind::kMemset}},
      .by_correlation = {"CUPTI_ACTIVITY_KIND_CUDA_EVENT", "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION"},
      .by_time = {{"NVTX_EVENTS", "coalesce([end], start)"},
                  {"CUPTI_ACTIVITY_KIND_OVERHEAD", "[end]"},
                  {"PROFILER_OVERHEAD", "[end]"},
                  {"OSRT_API", "[end]"},
                  {"COMPOSITE_EVENTS", "start"}}};
  return kLayout;
}

Evidence import_nsys(const Database& db, TraceBuilder& builder) {
  return Importer(db, builder).run();
}

}  // namespace streamcheck

#pragma once

// One struct for each table of trace/format/schema.sql, which documents the columns. Rows are the
// currency between stages: the recorder writes them, and the reader and every importer feed them to
// a TraceBuilder. Ids are those of the recorded process, so each row says which process it is from.
// A row does not own its text.
//
// The format grows by additions, which older files lack. A table that was added says so with
// `kAddedTable`, and reads as empty there. Added columns come last, are listed in `kAddedColumns`,
// and read as zero or empty.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

#include "base/ids.h"
#include "trace/cuda/kinds.h"

namespace streamcheck {

// Declares a row's table and columns, so that one template can write it and one can read it.
#define STREAMCHECK_TABLE(table, ...)                        \
  static constexpr std::string_view kTable = table;          \
  static constexpr std::string_view kColumns = #__VA_ARGS__; \
  auto columns() { return std::tie(__VA_ARGS__); }           \
  auto columns() const { return std::tie(__VA_ARGS__); }

struct ProcessRow {
  Int process = 0;
  Int pid = 0;
  std::string_view command{};
  MaybeInt rank{};
  Ns origin = 0;
  Int cupti_version = 0;
  Int complete = 0;
  STREAMCHECK_TABLE("processes", process, pid, command, rank, origin, cupti_version, complete)
};

struct SettingRow {
  Int process = 0;
  std::string_view name{};
  std::string_view value{};
  STREAMCHECK_TABLE("settings", process, name, value)
};

// Rows of the table `settings` that say how a process's recording is cut.
inline constexpr std::string_view kCaptureStart = "capture.start";    // "late" or "attached"
inline constexpr std::string_view kCaptureEnd = "capture.end";        // "early"
inline constexpr std::string_view kCaptureEvents = "capture.events";  // "none"
inline constexpr std::string_view kGraphsSetting = "capture.graphs";  // "whole"
// The kernel that stands for a launch of a graph whose nodes were not recorded.
inline constexpr std::string_view kWholeGraph = "CUDA graph";
inline constexpr std::string_view kMigrationsSetting = "capture.migrations";  // "1"
inline constexpr std::string_view kAddressesSetting = "capture.addresses";    // "1"
inline constexpr std::string_view kDataSetting = "capture.data";              // "1"
inline constexpr std::string_view kSamplesSetting = "capture.samples";        // "all", or the next
inline constexpr std::string_view kWithoutPerf = "without-perf";
inline constexpr std::string_view kCoresSetting = "capture.cores";
inline constexpr std::string_view kRanksSetting = "capture.ranks";  // how many its job has
inline constexpr std::string_view kAttached = "attached";

struct ProblemRow {
  Int process = 0;
  std::string_view message{};
  STREAMCHECK_TABLE("problems", process, message)
};

struct LossRow {
  Int process = 0;
  std::string_view what{};
  Int count = 0;
  STREAMCHECK_TABLE("losses", process, what, count)
};

struct FeatureRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Feature feature{};
  STREAMCHECK_TABLE("features", process, feature)
};

struct ThreadNameRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Int thread = 0;
  std::string_view name{};
  STREAMCHECK_TABLE("thread_names", process, thread, name)
};

struct StreamNameRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Int stream = 0;
  std::string_view name{};
  STREAMCHECK_TABLE("stream_names", process, stream, name)
};

struct DeviceRow {
  Int process = 0;
  Int device = 0;
  std::string_view name{};
  std::string_view uuid{};
  Int compute_major = 0;
  Int compute_minor = 0;
  Int sms = 0;
  Int warps_per_sm = 0;
  Int blocks_per_sm = 0;
  Int registers_per_sm = 0;
  Int shared_bytes_per_sm = 0;
  Int copy_engines = 0;
  Int link_bytes_per_second = 0;
  STREAMCHECK_TABLE("devices", process, device, name, uuid, compute_major, compute_minor, sms,
                    warps_per_sm, blocks_per_sm, registers_per_sm, shared_bytes_per_sm,
                    copy_engines, link_bytes_per_second)
};

struct StreamRow {
  Int process = 0;
  Int context = 0;
  Int stream = 0;
  StreamKind kind{};
  Int priority = 0;
  STREAMCHECK_TABLE("streams", process, context, stream, kind, priority)
};

struct ApiRow {
  Int process = 0;
  Int api = 0;
  std::string_view name{};
  CallKind kind{};
  STREAMCHECK_TABLE("apis", process, api, name, kind)
};

// The CUDA driver's status for a query whose work has not finished.
inline constexpr Int kNotReady = 600;

struct CallRow {
  static constexpr std::array kAddedColumns{"operands"};
  Int process = 0;
  Int thread = 0;
  Int correlation = 0;
  Ns start = 0;
  Ns duration = 0;
  Int api = 0;
  MaybeInt stack{};
  MaybeInt context{};
  MaybeInt stream{};
  MaybeInt event{};
  MaybeInt bytes{};
  Int result = 0;
  Int repeats = 1;
  MaybeInt operands{};
  STREAMCHECK_TABLE("calls", process, thread, correlation, start, duration, api, stack, context,
                    stream, event, bytes, result, repeats, operands)
};

// The set of operands of a kernel that was given no address. It has no rows.
inline constexpr Int kNoAddresses = 1;

struct OperandRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Int operands = 0;
  Role role{};
  Int address = 0;
  Int bytes = 0;
  Int parameter = 0;
  Int offset = 0;
  STREAMCHECK_TABLE("operands", process, operands, role, address, bytes, parameter, offset)
};

struct AllocationRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Ns start = 0;
  Int address = 0;
  Int bytes = 0;
  MemoryKind memory{};
  MaybeInt stack{};
  STREAMCHECK_TABLE("allocations", process, start, address, bytes, memory, stack)
};

struct HashRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Int correlation = 0;
  Int sample = 0;
  MaybeInt hash{};
  STREAMCHECK_TABLE("hashes", process, correlation, sample, hash)
};

struct WatchRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Ns start = 0;
  Int address = 0;
  Int bytes = 0;
  WatchEvent event{};
  STREAMCHECK_TABLE("watches", process, start, address, bytes, event)
};

struct OpenCallRow {
  Int process = 0;
  Int thread = 0;
  Ns start = 0;
  Ns duration = 0;
  Int api = 0;
  MaybeInt stack{};
  STREAMCHECK_TABLE("open_calls", process, thread, start, duration, api, stack)
};

struct ShapeRow {
  Int process = 0;
  Int shape = 0;
  std::string_view name{};
  Int grid_x = 0;
  Int grid_y = 1;
  Int grid_z = 1;
  Int block_x = 0;
  Int block_y = 1;
  Int block_z = 1;
  Int registers = 0;
  Int shared_bytes = 0;
  Int local_pool_bytes = 0;
  STREAMCHECK_TABLE("shapes", process, shape, name, grid_x, grid_y, grid_z, block_x, block_y,
                    block_z, registers, shared_bytes, local_pool_bytes)
};

// The columns that kernels, copies and memsets share.
struct WorkRow {
  Int process = 0;
  Int correlation = 0;
  Ns start = 0;
  Ns duration = 0;
  Int device = 0;
  Int context = 0;
  Int stream = 0;
  MaybeInt channel{};
  MaybeInt graph_node{};
};

struct KernelRow : WorkRow {
  Int shape = 0;
  STREAMCHECK_TABLE("kernels", process, correlation, start, duration, device, context, stream,
                    channel, graph_node, shape)
};

struct CopyRow : WorkRow {
  Int bytes = 0;
  Direction direction{};
  MemoryKind source{};
  MemoryKind destination{};
  STREAMCHECK_TABLE("copies", process, correlation, start, duration, device, context, stream,
                    channel, graph_node, bytes, direction, source, destination)
};

struct MemsetRow : WorkRow {
  Int bytes = 0;
  STREAMCHECK_TABLE("memsets", process, correlation, start, duration, device, context, stream,
                    channel, graph_node, bytes)
};

struct GraphEdgeRow {
  Int process = 0;
  Int earlier = 0;
  Int later = 0;
  STREAMCHECK_TABLE("graph_edges", process, earlier, later)
};

struct GraphCloneRow {
  Int process = 0;
  Int node = 0;
  Int original = 0;
  STREAMCHECK_TABLE("graph_clones", process, node, original)
};

struct GraphNodeRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Int node = 0;
  MaybeInt operands{};
  MaybeInt stack{};
  STREAMCHECK_TABLE("graph_nodes", process, node, operands, stack)
};

struct RangeRow {
  static constexpr std::array kAddedColumns{"domain", "cut"};
  Int process = 0;
  Int thread = 0;
  Ns start = 0;
  Ns duration = 0;
  std::string_view name{};
  std::string_view domain{};
  Int cut = 0;
  STREAMCHECK_TABLE("ranges", process, thread, start, duration, name, domain, cut)
};

struct CollectiveRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Int thread = 0;
  Ns start = 0;
  CollectiveKind kind{};
  Int bytes = 0;
  MaybeInt peer{};
  MaybeInt communicator{};
  MaybeInt sequence{};
  STREAMCHECK_TABLE("collectives", process, thread, start, kind, bytes, peer, communicator,
                    sequence)
};

struct CommunicatorRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Int communicator = 0;
  Int ranks = 0;
  Int rank = 0;
  STREAMCHECK_TABLE("communicators", process, communicator, ranks, rank)
};

struct OverheadRow {
  Int process = 0;
  Int thread = 0;
  Ns start = 0;
  Ns duration = 0;
  OverheadKind kind{};
  STREAMCHECK_TABLE("overheads", process, thread, start, duration, kind)
};

struct MigrationRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Ns start = 0;
  Ns duration = 0;
  Int bytes = 0;
  Direction direction{};
  STREAMCHECK_TABLE("migrations", process, start, duration, bytes, direction)
};

struct ModuleRow {
  Int process = 0;
  Int module = 0;
  std::string_view path{};
  std::string_view build_id{};
  STREAMCHECK_TABLE("modules", process, module, path, build_id)
};

struct FrameRow {
  Int process = 0;
  Int stack = 0;
  Int depth = 0;
  Int module = 0;
  Int address = 0;
  STREAMCHECK_TABLE("frames", process, stack, depth, module, address)
};

struct SymbolRow {
  Int process = 0;
  Int module = 0;
  Int address = 0;
  Int depth = 0;
  std::string_view function{};
  Int function_offset = 0;
  std::string_view file{};
  Int line = 0;
  STREAMCHECK_TABLE("symbols", process, module, address, depth, function, function_offset, file,
                    line)
};

struct PythonFrameRow {
  Int process = 0;
  Int stack = 0;
  Int depth = 0;
  std::string_view function{};
  std::string_view file{};
  Int line = 0;
  STREAMCHECK_TABLE("python_frames", process, stack, depth, function, file, line)
};

struct SampleRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Int thread = 0;
  Ns start = 0;
  Ns duration = 0;
  Ns weight = 0;
  MaybeInt frame{};
  HostState state{};
  MaybeInt holder{};
  Int child = 0;
  STREAMCHECK_TABLE("samples", process, thread, start, duration, weight, frame, state, holder,
                    child)
};

struct SampleFrameRow {
  static constexpr bool kAddedTable = true;
  Int process = 0;
  Int frame = 0;
  MaybeInt caller{};
  MaybeInt module{};
  Int address = 0;
  std::string_view function{};
  std::string_view file{};
  Int line = 0;
  STREAMCHECK_TABLE("sample_frames", process, frame, caller, module, address, function, file, line)
};

struct LaunchedRow {
  Int process = 0;
  Int stack = 0;
  std::string_view kernel{};
  STREAMCHECK_TABLE("launched", process, stack, kernel)
};

struct SourceRow {
  std::string_view file{};
  Int line = 0;
  std::string_view text{};
  STREAMCHECK_TABLE("sources", file, line, text)
};

#undef STREAMCHECK_TABLE

// Every row type, each after those that it refers to.
using AllRows =
    std::tuple<ProcessRow, SettingRow, ProblemRow, LossRow, FeatureRow, ThreadNameRow,
               StreamNameRow, DeviceRow, StreamRow, ModuleRow, SymbolRow, FrameRow, PythonFrameRow,
               LaunchedRow, SourceRow, ApiRow, CallRow, OpenCallRow, ShapeRow, GraphCloneRow,
               GraphEdgeRow, KernelRow, CopyRow, MemsetRow, RangeRow, OverheadRow, MigrationRow,
               AllocationRow, OperandRow, GraphNodeRow, HashRow, WatchRow, SampleFrameRow,
               SampleRow, CommunicatorRow, CollectiveRow>;

template <class Visit>
void for_each_row_type(Visit visit) {
  std::apply([&](const auto&... row) { (visit(row), ...); }, AllRows{});
}

}  // namespace streamcheck

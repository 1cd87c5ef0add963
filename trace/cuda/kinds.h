#pragma once

// The small vocabularies of a trace. Their spellings are stored in trace files, so they never
// change. The first value of each stands for a word that this version does not know.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace streamcheck {

enum class CallKind : std::uint8_t {
  kOther,
  kLaunch,
  kGraphLaunch,
  kCopy,
  kCopyAsync,
  kMemset,
  kHostFunction,
  kEventRecord,
  kStreamWait,
  kDeviceSync,
  kStreamSync,
  kEventSync,
  kStreamQuery,
  kEventQuery,
  kAlloc,
  kFree,
  kPin,
  kUnpin,
  kPoolAlloc,
  kPoolFree,
  kModuleLoad,
  kBeginCapture,
  kEndCapture,
  kContextDestroy,
  kStreamMemoryOp,  // a stream waits for, or writes, a value in memory or a semaphore
};
constexpr auto spellings(CallKind /*tag*/) {
  return std::to_array<std::string_view>({"other",
                                          "launch",
                                          "graph-launch",
                                          "copy",
                                          "copy-async",
                                          "memset",
                                          "host-function",
                                          "event-record",
                                          "stream-wait",
                                          "device-sync",
                                          "stream-sync",
                                          "event-sync",
                                          "stream-query",
                                          "event-query",
                                          "alloc",
                                          "free",
                                          "pin",
                                          "unpin",
                                          "pool-alloc",
                                          "pool-free",
                                          "module-load",
                                          "begin-capture",
                                          "end-capture",
                                          "context-destroy",
                                          "stream-memory-op"});
}

// What a program can use that hides work or order from a recording, or changes how GPUs share out
// work.
enum class Feature : std::uint8_t {
  kUnknown,
  kDeviceGraphLaunch,
  kDynamicParallelism,
  kConditionalNodes,
  kStreamMemoryOps,
  kMps,
  kGreenContexts,
  kCooperativeLaunch,
  kGraphUpdate,
};
constexpr auto spellings(Feature /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "device-graph-launch", "dynamic-parallelism",
                                          "conditional-nodes", "stream-memory-ops", "mps",
                                          "green-contexts", "cooperative-launch", "graph-update"});
}

// A per-thread default stream is a blocking stream in every respect but its name.
enum class StreamKind : std::uint8_t { kUnknown, kLegacy, kBlocking, kNonBlocking, kPerThread };
constexpr auto spellings(StreamKind /*tag*/) {
  return std::to_array<std::string_view>(
      {"unknown", "legacy", "blocking", "non-blocking", "per-thread"});
}

enum class Direction : std::uint8_t { kUnknown, kUpload, kDownload, kOnDevice, kPeer, kOnHost };
constexpr auto spellings(Direction /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "h2d", "d2h", "d2d", "peer", "h2h"});
}

enum class MemoryKind : std::uint8_t { kUnknown, kPageable, kPinned, kDevice, kManaged };
constexpr auto spellings(MemoryKind /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "pageable", "pinned", "device", "managed"});
}

// What an address is to its call. An argument is a whole parameter of a kernel, and a member lies
// within a larger one.
enum class Role : std::uint8_t { kUnknown, kSource, kDestination, kArgument, kMember };
constexpr auto spellings(Role /*tag*/) {
  return std::to_array<std::string_view>(
      {"unknown", "source", "destination", "argument", "member"});
}

enum class WatchEvent : std::uint8_t { kUnknown, kBegan, kTouched, kEarly, kEnded };
constexpr auto spellings(WatchEvent /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "began", "touched", "early", "ended"});
}

// What a thread was doing. It is kBlocked for a pipe, a socket or a child, or for what is not
// known. A file never says kCuda, which its calls show.
enum class HostState : std::uint8_t {
  kUnknown,
  kRunning,
  kNoCore,
  kGc,
  kCuda,
  kIo,
  kAsleep,
  kBlocked,
  kLock,
  kGil,
};
constexpr auto spellings(HostState /*tag*/) {
  return std::to_array<std::string_view>(
      {"unknown", "running", "no-core", "gc", "cuda", "io", "asleep", "blocked", "lock", "gil"});
}
constexpr bool is_waiting(HostState state) { return state >= HostState::kIo; }

enum class CollectiveKind : std::uint8_t {
  kUnknown,
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBroadcast,
  kReduce,
  kGather,
  kScatter,
  kSend,
  kReceive,
};
constexpr auto spellings(CollectiveKind /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "all-reduce", "all-gather", "reduce-scatter",
                                          "all-to-all", "broadcast", "reduce", "gather", "scatter",
                                          "send", "receive"});
}
constexpr bool is_point_to_point(CollectiveKind kind) { return kind >= CollectiveKind::kSend; }
// From the name of a function, an operator or a kernel: `ncclAllReduce`, `_allgather_base`.
CollectiveKind collective_named(std::string_view name);

enum class OverheadKind : std::uint8_t {
  kUnknown,
  kRecorder,
  kCompile,
  kModuleLoad,
  kFunctionLoad,
  kQueueFull,
};
constexpr auto spellings(OverheadKind /*tag*/) {
  return std::to_array<std::string_view>(
      {"unknown", "recorder", "compile", "module-load", "function-load", "queue-full"});
}

template <class Enum>
constexpr std::string_view spelling(Enum value) {
  return spellings(value).at(static_cast<std::size_t>(value));
}

template <class Enum>
constexpr Enum from_spelling(std::string_view word) {
  constexpr auto kWords = spellings(Enum{});
  for (std::size_t i = 0; i < kWords.size(); ++i) {
    if (kWords[i] == word) return static_cast<Enum>(i);
  }
  return Enum{};
}

// CUPTI's numbers for these are part of its ABI, and Nsight Systems' exports pass them on.
Direction direction_from_cupti(std::int64_t copy_kind);
MemoryKind memory_from_cupti(std::int64_t memory_kind);
StreamKind stream_from_cupti(std::int64_t flag);

}  // namespace streamcheck

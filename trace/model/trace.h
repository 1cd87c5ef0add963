#pragma once

// A recording in memory. Every format becomes this, and nothing later knows which it was: what
// differs between formats is listed in Evidence. The order of every table follows from its contents
// alone, so the order of a file's records never shows in a report.

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/containers.h"
#include "base/ids.h"
#include "trace/cuda/kinds.h"
#include "trace/sites/call_site.h"

namespace streamcheck {

using ProcessId = Id<struct ProcessTag>;
using ThreadId = Id<struct ThreadTag>;
using DeviceId = Id<struct DeviceTag>;
using ContextId = Id<struct ContextTag>;
using StreamId = Id<struct StreamTag>;
using CallId = Id<struct CallTag>;
using OpId = Id<struct OpTag>;
using ShapeId = Id<struct ShapeTag>;
using SiteId = Id<struct SiteTag>;
using StackId = Id<struct StackTag>;
using NameId = Id<struct NameTag>;
using GraphNodeId = Id<struct GraphNodeTag>;
using OperandsId = Id<struct OperandsTag>;
using AllocationId = Id<struct AllocationTag>;
using PlaceId = Id<struct PlaceTag>;
using FrameId = Id<struct FrameTag>;

// A process's place in a group that communicates.
struct Communicator {
  Int ranks = 0;
  Int rank = 0;
};

struct Process {
  Int pid = 0;
  std::string command{};
  MaybeInt rank{};
  Int cupti_version = 0;  // 0 if the trace does not say
  std::map<std::string, std::string, std::less<>> settings{};
  std::set<Feature> features{};
  std::map<Int, Communicator> communicators{};
  Int ranks = 0;           // of its job; 0 if the trace does not say
  Int cores = 0;           // that it may run on; 0 if the trace does not say
  bool truncated = false;  // its recording has no end marker

  // Empty if it is not set.
  std::string_view setting(std::string_view name) const {
    const auto found = settings.find(name);
    return found != settings.end() ? std::string_view(found->second) : std::string_view();
  }
};

struct Thread {
  ProcessId process{};
  Int number = 0;
  std::string name{};     // empty unless the program gave it one
  bool backward = false;  // a framework runs backward passes on it, for a thread that waits
  bool child = false;     // a child process that makes no CUDA call, known only from samples
  ThreadId serves{};      // for a framework's own thread: the user's thread that it works for
};

// A physical GPU, whichever processes use it. A property that the trace lacks is 0.
struct Device {
  Int number = 0;
  std::string name{};
  std::string uuid{};
  Int compute_major = 0;
  Int compute_minor = 0;
  Int sms = 0;
  Int warps_per_sm = 0;
  Int blocks_per_sm = 0;
  Int registers_per_sm = 0;
  Int shared_bytes_per_sm = 0;
  Int copy_engines = 0;
  Int link_bytes_per_second = 0;
};

struct Context {
  ProcessId process{};
  DeviceId device{};  // none if the context ran no work
};

struct Stream {
  ContextId context{};
  Int number = 0;
  StreamKind kind{};
  Int priority = 0;
  std::string name{};  // empty unless the program gave it one
};

enum class Outcome : std::uint8_t {
  kDone,
  kNotReady,  // a query whose work had not finished
  kFailed,
  kCaptured,  // made during stream capture: it added to a graph and did nothing else
};

struct Call {
  Ns start = 0;
  Ns end = 0;
  ThreadId thread{};
  NameId name{};
  StackId stack{};
  ContextId context{};
  StreamId stream{};
  CallId record{};  // for a call that awaits an event: the call that recorded it
  std::uint32_t repeats = 1;
  CallKind kind{};
  Outcome outcome{};
  bool event_known = false;  // with no `record`, this says that the event was never recorded
  bool sampled = false;      // no CUDA call, but a wait for a result that samples show
};

// What launches of a kernel have in common. `blocks` is 0 where the trace does not say.
struct Shape {
  NameId name{};
  Int blocks = 0;
  Int threads = 0;
  Int registers = 0;
  Int shared_bytes = 0;
  Int local_pool_bytes = 0;
  bool communication = false;  // one of NCCL's, or of a library like it
};

enum class OpKind : std::uint8_t { kKernel, kCopy, kMemset };

// A piece of GPU work. That of a graph is on the stream that the graph was launched on.
struct Operation {
  static constexpr std::uint16_t kNoChannel = 0xffff;

  Ns start = 0;
  Ns end = 0;
  Int bytes = 0;
  CallId call{};
  StreamId stream{};
  ShapeId shape{};
  GraphNodeId graph_node{};
  std::uint16_t channel = kNoChannel;
  OpKind kind{};
  Direction direction{};
  MemoryKind host_memory{};  // of an upload's source or a download's destination
};

// The driver moved pages of managed memory. No call issues that, and it is in no stream.
struct Migration {
  Ns start = 0;
  Ns end = 0;
  Int bytes = 0;
  ProcessId process{};
  Direction direction{};
};

struct Range {
  Ns start = 0;
  Ns end = 0;
  ThreadId thread{};
  NameId name{};
  NameId domain{};   // none for the default one
  bool cut = false;  // the recording has only a part of it
};

struct Overhead {
  Ns start = 0;
  Ns end = 0;
  ThreadId thread{};
  OverheadKind kind{};
};

// A call that had not returned when the recording ended.
struct OpenCall {
  ThreadId thread{};
  NameId name{};
  SiteId site{};
  Ns length = 0;
};

// What a communication kernel was asked to do. One kernel can do several. See the table
// `collectives` for the members.
struct Collective {
  Ns start = 0;
  ProcessId process{};
  OpId op{};  // none if its kernel has no record
  SiteId site{};
  CollectiveKind kind{};
  bool pending = false;  // it had not finished when the recording ended
  Int bytes = 0;
  MaybeInt peer{};
  MaybeInt communicator{};
  MaybeInt sequence{};
};

// Launches of one kernel from one place that have no record of their work.
struct Unrecorded {
  ProcessId process{};
  NameId kernel{};  // none if the trace does not say
  SiteId site{};
  Int count = 0;
  bool finished = false;  // if not, they may have been running still
};

// An address that work was given.
struct Operand {
  Int address = 0;
  Int bytes = 0;  // 0 for a kernel's, which does not say
  std::int32_t parameter = 0;
  std::int32_t offset = 0;
  Role role{};
};

// It lasts until a later one of its process takes its addresses.
struct Allocation {
  Ns start = 0;
  ProcessId process{};
  Int address = 0;
  Int bytes = 0;
  MemoryKind memory{};
  SiteId site{};
};

// The recorder began or ceased to watch some of the host's pages, or saw them touched after the
// wait that was under way at `start`.
struct Watch {
  Ns start = 0;
  ProcessId process{};
  Int address = 0;
  Int bytes = 0;
  WatchEvent event{};
};

// Of the host's side of a copy.
struct Hash {
  Int sample = 0;
  std::optional<Int> whole{};
};

// All that a trace says of memory. It is empty unless Evidence::addresses is set.
struct Memory {
  Table<OperandsId, std::vector<Operand>> sets;
  Table<OpId, OperandsId> operands;             // none where they are not known
  Table<GraphNodeId, SiteId> node_sites;        // where each node was captured or added
  Table<AllocationId, Allocation> allocations;  // by start
  FlatMap<OpId, Hash> hashes;
  std::vector<Watch> watches;  // by start
};

// A line that was sampled, or else a function.
struct Place {
  SourceLine code{};
  std::string module{};
  Owner owner{};
  const Library* library = nullptr;
  bool python = false;
  SiteId site{};  // if a finding can be put there
};

// A place with all that called it.
struct SampledFrame {
  FrameId caller{};
  PlaceId place{};
  // The frame to blame, which may be this one: the innermost of the user's whose function also
  // uses the GPU, where there is one.
  FrameId line{};
  Chore chore = Chore::kOther;
};

// It stands for `weight` at the moment `start`, and for all the time from there to `end`.
struct Sample {
  Ns start = 0;
  Ns end = 0;
  Ns weight = 0;
  FrameId frame{};
  ThreadId holder{};
  HostState state{};
};

// What the host's threads were doing.
struct Profile {
  Table<PlaceId, Place> places;
  Table<FrameId, SampledFrame> frames;
  Table<ThreadId, std::vector<Sample>> samples;  // by start; a thread's do not overlap
};

// What the recording tool could see. Without it, a cause is inferred from timing or not checked.
struct Evidence {
  bool stream_flags = false;
  bool event_links = false;
  bool environment = false;
  bool driver_overheads = false;  // lazy loading and full queues have records of their own
  bool polling = false;
  bool local_memory = false;
  bool migrations = false;
  bool addresses = false;
  bool host_memory = false;  // it was hashed and watched
  // The tool ran code of its own between calls. Ours reads a stack there, which shows in the
  // shortest gaps. PyTorch's profiler adds to every operator, by an amount that nothing shows.
  enum class BetweenCalls : std::uint8_t { kNothing, kStacks, kOperators } between_calls{};
};

// A very long run is read only in stretches. Its pieces are sorted into kinds, and one of each kind
// stands for the others.
struct Fold {
  struct Stretch {
    Ns start = 0;
    Ns last_issue = 0;
  };
  // From `start` to the next one's. With a weight of 0 it only leads up to that.
  struct Piece {
    Ns start = 0;
    double weight = 0;
  };
  std::vector<Stretch> stretches{};  // none if the run was read whole
  std::vector<Piece> pieces{};
  std::array<Int, 3> operations{};  // of the whole run, by OpKind
  Int unread_calls = 0;             // how many sorts of call are in none of the stretches

  explicit operator bool() const { return !stretches.empty(); }
  std::size_t piece_at(Ns time) const {
    const auto later = std::ranges::upper_bound(pieces, time, {}, &Piece::start);
    return later == pieces.begin() ? 0 : later - pieces.begin() - 1;
  }
};

struct Trace {
  Evidence evidence;
  Fold fold;
  Ns origin = 0;  // of all times, in nanoseconds since 1970; 0 if unknown
  Table<NameId, std::string> names;
  Table<ProcessId, Process> processes;
  Table<ThreadId, Thread> threads;
  Table<DeviceId, Device> devices;
  Table<ContextId, Context> contexts;
  Table<StreamId, Stream> streams;
  Table<SiteId, Site> sites;
  // Stacks that differ only outside the user's frame share a site.
  Table<StackId, SiteId> stack_sites;
  std::map<StackId, Anchor> anchors;  // only in what `try` records
  Table<ShapeId, Shape> shapes;
  Table<CallId, Call> calls;            // by start
  Table<OpId, Operation> ops;           // by start
  std::vector<Range> ranges;            // by start
  std::vector<Overhead> overheads;      // by start
  std::vector<Migration> migrations;    // by start
  std::vector<Collective> collectives;  // by start
  // For each node, those that must end before it starts. Some of those may be nodes without work.
  Table<GraphNodeId, std::vector<GraphNodeId>> graph_predecessors;
  Memory memory;
  Profile profile;
  std::vector<OpenCall> open_calls;    // by thread
  std::vector<Unrecorded> unrecorded;  // by their first launch
  // What is missing from the recording or wrong with it. Every report shows these.
  std::vector<std::string> warnings;
  Int lost_records = 0;

  SiteId site_of(const Call& call) const { return call.stack ? stack_sites[call.stack] : SiteId(); }
  std::string_view domain_of(const Range& range) const {
    return range.domain ? std::string_view(names[range.domain]) : std::string_view();
  }
  DeviceId device_of(StreamId stream) const { return contexts[streams[stream].context].device; }
  ProcessId process_of(StreamId stream) const { return contexts[streams[stream].context].process; }
};

}  // namespace streamcheck

#include "trace/builder/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <limits>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "trace/builder/sampled_waits.h"
#include "trace/model/blind_spots.h"

namespace streamcheck {
namespace {

// Within these, no sum or difference of times overflows. Nanoseconds since 1970 fit until 2043.
constexpr Ns kLatestTime = Ns{1} << 61;
constexpr Ns kLongestDuration = Ns{30} * 24 * 3600 * kSecond;

// The driver's statuses for a kernel that faulted, from an illegal address to a failed launch.
constexpr std::array<Int, 9> kFaults{700, 702, 710, 714, 715, 716, 717, 718, 719};

Int bounded_product(std::initializer_list<Int> factors) {
  constexpr Int kMost = std::numeric_limits<int>::max();
  Int product = 1;
  for (const Int factor : factors)
    product = std::min(kMost, product * std::clamp<Int>(factor, 0, kMost));
  return product;
}

Outcome outcome_of(Int result) {
  if (result == 0) return Outcome::kDone;
  return result == kNotReady ? Outcome::kNotReady : Outcome::kFailed;
}

template <class IdType>
void renumber(IdType& id, const Table<IdType, IdType>& table) {
  if (id) id = table[id];
}

}  // namespace

void TraceBuilder::require_room(Int operations) const {
  // With one call for each. docs/performance.md has the measurements.
  constexpr Int kBytesAnOperation = 400;
  if (operations <= memory_limit_ / kBytesAnOperation) return;
  throw Error(
      fmt::format("the {} of memory here hold {}, and it has at least {}",
                  bytes_text(memory_limit_),
                  count_text(memory_limit_ / kBytesAnOperation, "operation"),
                  count_text(operations, "operation")),
      "choose a part of it with --from and --to, or record less, as with `run --duration`. "
      "Without --exact and --range, `report`, `diff` and `check` read an SQLite trace of one "
      "process and one GPU at any length");
}

void TraceBuilder::expect(Int calls, Int operations) {
  require_room(operations);
  trace_.calls.reserve(calls);
  links_.call_correlations.reserve(calls);
  trace_.ops.reserve(operations);
  links_.op_correlations.reserve(operations);
}

void TraceBuilder::add(const ProcessRow& row) {
  topology_.add(row);
  trace_.origin = std::clamp<Ns>(row.origin, 0, kLatestTime);
  if (row.complete != 0) return;
  warn("process " + std::to_string(row.pid) +
       " has no end marker: it was killed, crashed, left through _exit or exec, or is still "
       "running. Its last moments may be missing.");
}

void TraceBuilder::add(const ProblemRow& row) { warn(std::string(row.message)); }

void TraceBuilder::add(const LossRow& row) {
  lost_[std::string(row.what)] += bounded_product({row.count});
}

void TraceBuilder::add(const ApiRow& row) {
  apis_[{row.process, row.api}] = {name(row.name), row.kind};
}

void TraceBuilder::add(const CallRow& row) {
  const auto api = apis_.find({row.process, row.api});
  if (api == apis_.end()) return reject("they name a CUDA function that the file does not have");
  if (!timed(row.start, row.duration)) return;
  Call call{.start = row.start,
            .end = row.start + row.duration,
            .thread = topology_.thread(row.process, row.thread),
            .name = api->second.first,
            .repeats = static_cast<std::uint32_t>(bounded_product({row.repeats})),
            .kind = api->second.second,
            .outcome = outcome_of(row.result),
            .event_known = row.event.has_value()};
  if (row.result != 0 && std::ranges::find(kFaults, row.result) != kFaults.end()) {
    const auto failure = std::tuple(row.start, row.result, call.name);
    fatal_error_ = std::min(failure, fatal_error_.value_or(failure));
  }
  if (row.stack) call.stack = stack_id(row.process, *row.stack);
  if (row.context) call.context = topology_.context(row.process, *row.context);
  if (row.stream) {
    call.stream = topology_.named_stream(row.process, row.context.value_or(0), *row.stream);
  }
  const CallId id = trace_.calls.add(call);
  links_.call_correlations.add(static_cast<std::uint32_t>(row.correlation));
  if (row.operands) {
    while (links_.call_operands.size() < id.value) links_.call_operands.add({});
    links_.call_operands.add(memory_.set(row.process, *row.operands));
  }
  if (row.event) links_.events.emplace_back(id, *row.event);
}

void TraceBuilder::add(const OpenCallRow& row) {
  const auto api = apis_.find({row.process, row.api});
  if (api == apis_.end() || !timed(row.start, row.duration)) return;
  trace_.open_calls.push_back(
      {topology_.thread(row.process, row.thread), api->second.first, {}, row.duration});
  open_stacks_.push_back(row.stack ? stack_id(row.process, *row.stack) : StackId());
}

void TraceBuilder::add(const LaunchedRow& row) {
  launched_[stack_id(row.process, row.stack)] = name(row.kernel);
}

void TraceBuilder::add(const ShapeRow& row) {
  shapes_[{row.process, row.shape}] =
      trace_.shapes.add({.name = name(row.name),
                         .blocks = bounded_product({row.grid_x, row.grid_y, row.grid_z}),
                         .threads = bounded_product({row.block_x, row.block_y, row.block_z}),
                         .registers = bounded_product({row.registers}),
                         .shared_bytes = bounded_product({row.shared_bytes}),
                         .local_pool_bytes = row.local_pool_bytes,
                         .communication = is_communication_kernel(row.name)});
}

void TraceBuilder::add(const KernelRow& row) {
  const auto shape = shapes_.find({row.process, row.shape});
  if (shape == shapes_.end()) return reject("they name a kernel that the file does not have");
  add_work(row, {.shape = shape->second, .kind = OpKind::kKernel});
}

void TraceBuilder::add(const CopyRow& row) {
  Operation op{.bytes = row.bytes, .kind = OpKind::kCopy, .direction = row.direction};
  if (row.direction == Direction::kUpload) op.host_memory = row.source;
  if (row.direction == Direction::kDownload) op.host_memory = row.destination;
  add_work(row, op);
}

void TraceBuilder::add(const MemsetRow& row) {
  add_work(row, {.bytes = row.bytes, .kind = OpKind::kMemset});
}

void TraceBuilder::add(const GraphEdgeRow& row) {
  graph_edges_.emplace_back(graph_node(row.process, row.earlier),
                            graph_node(row.process, row.later));
}

void TraceBuilder::add(const GraphCloneRow& row) {
  graph_clones_.emplace_back(graph_node(row.process, row.node),
                             graph_node(row.process, row.original));
}

void TraceBuilder::add(const RangeRow& row) {
  if (!timed(row.start, row.duration)) return;
  trace_.ranges.push_back({row.start, row.start + row.duration,
                           topology_.thread(row.process, row.thread), name(row.name),
                           row.domain.empty() ? NameId() : name(row.domain), row.cut != 0});
}

void TraceBuilder::add(const OverheadRow& row) {
  if (!timed(row.start, row.duration)) return;
  trace_.overheads.push_back(
      {row.start, row.start + row.duration, topology_.thread(row.process, row.thread), row.kind});
}

void TraceBuilder::add(const MigrationRow& row) {
  if (timed(row.start, row.duration)) migrations_.push_back(row);
}

void TraceBuilder::add(const AllocationRow& row) {
  if (timed(row.start, 0))
    memory_.add_allocation(row, row.stack ? stack_id(row.process, *row.stack) : StackId());
}

void TraceBuilder::add(const GraphNodeRow& row) {
  memory_.add_node(graph_node(row.process, row.node),
                   row.operands ? memory_.set(row.process, *row.operands) : OperandsId(),
                   row.stack ? stack_id(row.process, *row.stack) : StackId());
}

void TraceBuilder::add(const SampleRow& row) {
  if (!timed(row.start, row.duration)) return;
  const ThreadId holder = row.holder ? topology_.thread(row.process, *row.holder) : ThreadId();
  sites_.add(row, topology_.thread(row.process, row.thread), holder);
}

void TraceBuilder::add(const CollectiveRow& row) {
  if (timed(row.start, 0)) collectives_.add_call(row, topology_.thread(row.process, row.thread));
}

Trace TraceBuilder::finish(const Evidence& evidence) && {
  trace_.evidence = evidence;
  const Topology::FinalIds ids = topology_.finish(trace_);
  if (std::ranges::any_of(trace_.processes, [](const Process& process) {
        return process.setting(kCaptureStart) == kAttached;
      })) {
    trace_.evidence.polling = false;
    warn(
        "the program was not started for recording, so there are no files and lines. For those, "
        "start it with `streamcheck run --armed` or `streamcheck env --armed`, and attach then.");
  }
  for (const Process& process : trace_.processes) {
    if (!process.setting(kCaptureEvents).empty()) trace_.evidence.event_links = false;
    if (!process.setting(kMigrationsSetting).empty()) trace_.evidence.migrations = true;
    if (!process.setting(kAddressesSetting).empty()) trace_.evidence.addresses = true;
    if (!process.setting(kDataSetting).empty()) trace_.evidence.host_memory = true;
    if (!process.setting(kGraphsSetting).empty()) {
      warn(
          "each launch of a graph was recorded whole, and counts as one kernel. The kernels, "
          "copies, "
          "order and addresses inside it are left out; record without --graphs whole for those");
    }
    for (std::string& doubt : blind_spots(process)) warn(std::move(doubt));
  }
  add_sites();
  add_migrations(ids);
  const Table<GraphNodeId, GraphNodeId> originals = add_graphs();
  for (Call& call : trace_.calls) {
    renumber(call.thread, ids.threads);
    renumber(call.context, ids.contexts);
    renumber(call.stream, ids.streams);
  }
  find_backward_threads(ids);
  for (std::size_t i = 0; i < open_stacks_.size(); ++i) {
    OpenCall& call = trace_.open_calls[i];
    renumber(call.thread, ids.threads);
    if (open_stacks_[i]) call.site = trace_.stack_sites[open_stacks_[i]];
  }
  std::ranges::stable_sort(trace_.open_calls, {}, &OpenCall::thread);
  for (Operation& op : trace_.ops) {
    renumber(op.stream, ids.streams);
    renumber(op.graph_node, originals);
  }
  for (Range& range : trace_.ranges) renumber(range.thread, ids.threads);
  for (Overhead& overhead : trace_.overheads) renumber(overhead.thread, ids.threads);

  if (fatal_error_) {
    const auto& [time, result, api] = *fatal_error_;
    warn("a kernel faulted: " + trace_.names[api] + " failed with CUDA error " +
         std::to_string(result) + ", and its context ran nothing after that");
  }
  for (const auto& [what, count] : lost_) {
    warn("lost: " + std::to_string(count) + " " + what);
    trace_.lost_records += count;
  }
  for (const auto& [why, count] : rejected_) {
    warn(std::to_string(count) + (count == 1 ? " record was" : " records were") +
         " left out: " + why);
    trace_.lost_records += count;
  }
  const std::vector<MissingKernel> missing = link(trace_, links_);
  add_unrecorded(missing);
  std::move(collectives_).finish(trace_, links_, ids, missing, launched_);
  std::move(memory_).finish(trace_, links_, ids.processes);
  sites_.add_profile(trace_, ids);
  sites_.lend_lines(trace_);
  add_sampled_waits(trace_);
  warn_of_missing_calls();
  std::ranges::sort(trace_.warnings);
  const auto repeated = std::ranges::unique(trace_.warnings);
  trace_.warnings.erase(repeated.begin(), repeated.end());
  return std::move(trace_);
}

NameId TraceBuilder::name(std::string_view text) {
  if (const auto found = names_.find(text); found != names_.end()) return found->second;
  return names_[std::string(text)] = trace_.names.add(std::string(text));
}

bool TraceBuilder::timed(Ns start, Ns duration) {
  const bool possible =
      start > -kLatestTime && start < kLatestTime && duration >= 0 && duration < kLongestDuration;
  if (!possible) reject("their times are impossible");
  return possible;
}

void TraceBuilder::add_work(const WorkRow& row, Operation op) {
  if (row.start == 0 && row.duration == 0) return reject("they have no times");
  if (!timed(row.start, row.duration)) return;
  op.start = row.start;
  op.end = row.start + row.duration;
  op.bytes = std::max<Int>(op.bytes, 0);
  op.stream = topology_.stream(row);
  if (row.channel) op.channel = static_cast<std::uint16_t>(*row.channel % Operation::kNoChannel);
  if (row.graph_node) op.graph_node = graph_node(row.process, *row.graph_node);
  require_room(std::ssize(trace_.ops));
  trace_.ops.add(op);
  links_.op_correlations.add(static_cast<std::uint32_t>(row.correlation));
}

StackId TraceBuilder::stack_id(Int process, Int stack) {
  return stack_ids_.try_emplace({process, stack}, stack_ids_.size()).first->second;
}

void TraceBuilder::add_unrecorded(const std::vector<MissingKernel>& missing) {
  const auto say = [&](bool finished, const char* one, const char* many) {
    const auto count = std::ranges::count(missing, finished, &MissingKernel::finished);
    if (count > 0) warn(std::to_string(count) + (count == 1 ? one : many));
  };
  say(true, " kernel finished, but its record was lost",
      " kernels finished, but their records were lost");
  say(false, " kernel was launched but has no record of having ended",
      " kernels were launched but have no record of having ended");
  std::map<std::tuple<ProcessId, NameId, SiteId, bool>, std::size_t> places;
  for (const auto& [id, finished] : missing) {
    const Call& call = trace_.calls[id];
    const auto kernel = launched_.find(call.stack);
    const Unrecorded one{.process = trace_.threads[call.thread].process,
                         .kernel = kernel != launched_.end() ? kernel->second : NameId(),
                         .site = trace_.site_of(call),
                         .finished = finished};
    const auto [place, is_new] =
        places.try_emplace({one.process, one.kernel, one.site, finished}, places.size());
    if (is_new) trace_.unrecorded.push_back(one);
    ++trace_.unrecorded[place->second].count;
  }
}

void TraceBuilder::warn_of_missing_calls() {
  Int kernels = 0;
  Int lacking = 0;
  for (const Operation& op : trace_.ops) {
    if (op.kind != OpKind::kKernel) continue;
    ++kernels;
    if (!op.call) ++lacking;
  }
  if (too_many_lack_calls(lacking, kernels)) {
    warn("the launch call is missing for " + std::to_string(lacking) + " of " +
         std::to_string(kernels) +
         " kernels, so when those were issued, and what held them up, is a guess");
  }
}

GraphNodeId TraceBuilder::graph_node(Int process, Int node) {
  return graph_nodes_.try_emplace({process, node}, graph_nodes_.size()).first->second;
}

void TraceBuilder::add_sites() {
  KernelNames kernels;
  for (const Shape& shape : trace_.shapes) kernels.add(trace_.names[shape.name]);
  for (const auto& [stack, kernel] : launched_) kernels.add(trace_.names[kernel]);
  sites_.add_sites(trace_, {stack_ids_.begin(), stack_ids_.end()}, kernels);
}

void TraceBuilder::add_migrations(const Topology::FinalIds& ids) {
  for (const MigrationRow& row : migrations_) {
    if (const auto process = ids.processes.find(row.process); process != ids.processes.end()) {
      trace_.migrations.push_back({row.start, row.start + row.duration, std::max<Int>(row.bytes, 0),
                                   process->second, row.direction});
    }
  }
  std::ranges::sort(trace_.migrations, {}, [](const Migration& one) {
    return std::tuple(one.start, one.end, one.bytes, one.process, one.direction);
  });
}

void TraceBuilder::find_backward_threads(const Topology::FinalIds& ids) {
  for (const ThreadId thread : backward_threads_)
    trace_.threads[ids.threads[thread]].backward = true;
  if (std::ranges::none_of(trace_.sites, &Site::backward)) return;
  for (const Call& call : trace_.calls) {
    if (const SiteId site = trace_.site_of(call); site && trace_.sites[site].backward)
      trace_.threads[call.thread].backward = true;
  }
}

// Returns each node's original, in whose terms the edges are kept.
Table<GraphNodeId, GraphNodeId> TraceBuilder::add_graphs() {
  Table<GraphNodeId, GraphNodeId> parent(graph_nodes_.size());
  for (const auto& [node, original] : graph_clones_) parent[node] = original;
  // A clone of a clone is common, a long chain is not, and a cycle is a damaged file.
  constexpr int kLongestChain = 16;
  Table<GraphNodeId, GraphNodeId> originals(parent.size());
  for (const GraphNodeId node : parent.ids()) {
    GraphNodeId root = node;
    for (int i = 0; i < kLongestChain && parent[root]; ++i) root = parent[root];
    originals[node] = root;
  }
  trace_.graph_predecessors = Table<GraphNodeId, std::vector<GraphNodeId>>(parent.size());
  for (auto& [earlier, later] : graph_edges_) {
    earlier = originals[earlier];
    later = originals[later];
  }
  std::ranges::sort(graph_edges_);
  for (const auto& [earlier, later] : graph_edges_) {
    std::vector<GraphNodeId>& before = trace_.graph_predecessors[later];
    if (before.empty() || before.back() != earlier) before.push_back(earlier);
  }
  return originals;
}

}  // namespace streamcheck

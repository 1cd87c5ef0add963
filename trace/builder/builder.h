#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "trace/builder/collective_rows.h"
#include "trace/builder/memory_rows.h"
#include "trace/builder/site_rows.h"
#include "trace/format/rows.h"
#include "trace/link/link.h"
#include "trace/link/topology.h"
#include "trace/model/trace.h"

namespace streamcheck {

// Makes a Trace of rows. They may come in any order, except that an API precedes its calls and a
// shape its kernels. A bad row is left out and counted in the trace's warnings.
class TraceBuilder {
 public:
  // It throws as soon as it is plain that the analysis would need more bytes than this.
  explicit TraceBuilder(Int memory = std::numeric_limits<Int>::max()) : memory_limit_(memory) {}

  void add(const ProcessRow& row);
  void add(const ProblemRow& row);
  void add(const LossRow& row);
  void add(const ApiRow& row);
  void add(const CallRow& row);
  void add(const OpenCallRow& row);
  void add(const LaunchedRow& row);
  void add(const ShapeRow& row);
  void add(const KernelRow& row);
  void add(const CopyRow& row);
  void add(const MemsetRow& row);
  void add(const GraphEdgeRow& row);
  void add(const GraphCloneRow& row);
  void add(const RangeRow& row);
  void add(const OverheadRow& row);
  void add(const MigrationRow& row);
  void add(const AllocationRow& row);
  void add(const GraphNodeRow& row);
  void add(const SampleRow& row);
  void add(const CollectiveRow& row);
  void add(const CommunicatorRow& row) { collectives_.add(row); }
  template <class Row>
    requires requires(MemoryRows& memory, const Row& row) { memory.add(row); }
  void add(const Row& row) {
    memory_.add(row);
  }
  template <class Row>
    requires requires(Topology& topology, const Row& row) { topology.add(row); }
  void add(const Row& row) {
    topology_.add(row);
  }
  template <class Row>
    requires requires(StackRows& stacks, const Row& row) { stacks.add(row); }
  void add(const Row& row) {
    stacks().add(row);
  }

  // Makes room for about this many calls and operations.
  void expect(Int calls, Int operations);
  Fold& fold() { return trace_.fold; }
  StackRows& stacks() { return sites_.stacks(); }
  void add_forward(Int process, Int backward_stack, Int forward_stack) {
    sites_.add_forward({process, backward_stack}, {process, forward_stack});
  }
  // The row's thread and start are not used.
  void describe_kernel(Int correlation, const CollectiveRow& row) {
    collectives_.add_to_kernel(row, static_cast<std::uint32_t>(correlation));
  }
  void warn(std::string warning) { trace_.warnings.push_back(std::move(warning)); }
  void mark_backward_thread(Int process, Int thread) {
    backward_threads_.insert(topology_.thread(process, thread));
  }
  // Counts a record that was left out. `why` is about all such records.
  void reject(std::string_view why) { ++rejected_[std::string(why)]; }

  Trace finish(const Evidence& evidence) &&;

 private:
  using Key = std::pair<Int, Int>;  // a process, and one of its ids
  struct KeyHash {
    std::size_t operator()(const Key& key) const {
      constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
      const std::uint64_t mixed =
          (static_cast<std::uint64_t>(key.first) * kGoldenRatio + key.second) * kGoldenRatio;
      return mixed ^ (mixed >> 32);
    }
  };
  template <class Value>
  using ByKey = tsl::robin_map<Key, Value, KeyHash>;

  void require_room(Int operations) const;
  NameId name(std::string_view text);
  bool timed(Ns start, Ns duration);
  void add_work(const WorkRow& row, Operation op);
  StackId stack_id(Int process, Int stack);
  GraphNodeId graph_node(Int process, Int node);
  void add_unrecorded(const std::vector<MissingKernel>& missing);
  void warn_of_missing_calls();
  void add_sites();
  void add_migrations(const Topology::FinalIds& ids);
  void find_backward_threads(const Topology::FinalIds& ids);
  Table<GraphNodeId, GraphNodeId> add_graphs();

  Int memory_limit_;
  Trace trace_;
  Topology topology_;
  SiteRows sites_;
  MemoryRows memory_;
  CollectiveRows collectives_;
  Links links_;
  std::map<std::string, NameId, std::less<>> names_;
  ByKey<std::pair<NameId, CallKind>> apis_;
  ByKey<ShapeId> shapes_;
  ByKey<StackId> stack_ids_;
  std::map<StackId, NameId> launched_;
  std::vector<StackId> open_stacks_;  // of the open calls
  std::set<ThreadId> backward_threads_;
  std::vector<MigrationRow> migrations_;
  ByKey<GraphNodeId> graph_nodes_;
  std::vector<std::pair<GraphNodeId, GraphNodeId>> graph_edges_;
  std::vector<std::pair<GraphNodeId, GraphNodeId>> graph_clones_;
  std::optional<std::tuple<Ns, Int, NameId>> fatal_error_;  // the first: when, which, in what call
  std::map<std::string, Int> lost_;
  std::map<std::string, Int> rejected_;
};

}  // namespace streamcheck

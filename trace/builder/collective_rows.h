#pragma once

// The part of a TraceBuilder that ties calls of NCCL to its kernels.

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "trace/link/link.h"
#include "trace/link/topology.h"

namespace streamcheck {

class CollectiveRows {
 public:
  void add(const CommunicatorRow& row) { communicators_.push_back(row); }
  void add_call(const CollectiveRow& row, ThreadId thread) { calls_.emplace_back(row, thread); }
  // Where a file says it of the kernel itself.
  void add_to_kernel(const CollectiveRow& row, std::uint32_t correlation) {
    of_kernels_[{row.process, correlation}] = row;
  }

  // For a trace that is linked. `launched` has the kernel that each stack launches.
  void finish(Trace& trace, const Links& links, const Topology::FinalIds& ids,
              const std::vector<MissingKernel>& missing,
              const std::map<StackId, NameId>& launched) &&;

 private:
  std::vector<CommunicatorRow> communicators_;
  std::vector<std::pair<CollectiveRow, ThreadId>> calls_;
  std::map<std::pair<Int, std::uint32_t>, CollectiveRow> of_kernels_;
};

}  // namespace streamcheck

#pragma once

// What the addresses say about a program: which of its orders the data needs, and which work is
// independent or superfluous.

#include <map>
#include <optional>
#include <vector>

#include "analyzer/data/accesses.h"
#include "analyzer/graph/order.h"
#include "analyzer/hardware/resources.h"

namespace streamcheck {

// An upload of bytes that the GPU has already.
struct Repeat {
  WorkId upload{};
  WorkId original{};    // the upload that brought them, or the download that took them
  bool hashed = false;  // if not, the host only had no chance to change them
};

// Calls in a row of one stream, or the nodes of one graph, that Work::branch parts.
struct Split {
  std::vector<HostCallId> calls{};
  bool within_graph = false;
};

struct Data {
  bool known = false;  // if not, the rest is empty
  Accesses accesses{};
  std::vector<Repeat> repeats{};   // by upload
  std::vector<WorkId> unproven{};  // uploads that may be repeats, but lack a hash to show it
  std::vector<Split> splits{};
  // The host refilled an upload's source, or touched a download's result, before it waited.
  std::vector<HostUse> unguarded{};
};

// Also fills in the program's hazards, its host's uses and its work's branches.
Data follow_data(Program& program, const Window& window, const Resources& resources);

// Its passes.

// Of the host's sides of two copies. Nothing if their hashes do not tell.
std::optional<bool> have_same_bytes(const Program& program, WorkId a, WorkId b);

// For work that uses the host's memory: the next that does the same there.
using Successors = std::map<WorkId, WorkId>;
Successors find_hazards(Program& program, Data& data);
void find_host_uses(Program& program, const Window& window, const Order& order,
                    const Successors& successors, Data& data);
void find_branches(Program& program, const Resources& resources, Data& data);

}  // namespace streamcheck

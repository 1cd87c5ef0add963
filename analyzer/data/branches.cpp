// Parts work that runs in a row into chains, each of whose pieces needs the one before. A chain
// that is long, and leaves SMs idle, gets a branch of its own.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analyzer/data/data.h"

namespace streamcheck {
namespace {

// As many as a GPU has connections by default.
constexpr std::size_t kBranches = 8;

// What moves as one: the work of a call, or a node of a graph.
struct Piece {
  WorkId first;
  std::uint32_t count = 0;
};

class Chains {
 public:
  Chains(Program& program, const Resources& resources, const std::vector<Piece>& pieces)
      : program_(program), pieces_(pieces) {
    for (std::size_t i = 0; i < pieces.size(); ++i) add(i, resources);
  }

  // False if all stay where they are.
  bool assign_branches() {
    const ChainId main(std::ranges::max_element(chains_, {}, &Chain::length) - chains_.begin());
    std::array<std::size_t, kBranches> busy_until{};
    bool any = false;
    for (const ChainId id : chains_.ids()) {
      Chain& chain = chains_[id];
      const bool is_short = chain.length < chain.pieces * program_.calibration.short_work;
      if (id == main) continue;
      if (!is_short && is_worth_a_branch(chain)) {
        auto* const idlest = std::ranges::min_element(busy_until.begin() + 1, busy_until.end());
        *idlest = chain.tail + 1;
        chain.branch = static_cast<std::uint8_t>(idlest - busy_until.begin());
        any = true;
      } else if (is_short && chain.parent) {
        chain.branch = chains_[chain.parent].branch;
      }
    }
    for (std::size_t i = 0; any && i < pieces_.size(); ++i) {
      for (std::uint32_t k = 0; k < pieces_[i].count; ++k)
        program_.work[WorkId(pieces_[i].first.value + k)].branch = chains_[chain_of_[i]].branch;
    }
    return any;
  }

 private:
  using ChainId = Id<struct ChainTag>;
  struct Chain {
    ChainId parent{};
    std::size_t tail = 0;
    Int pieces = 0;
    Int waits = 0;  // pieces that need another chain's
    Ns length = 0;
    double sm_time = 0;  // its length, weighted by the share of the SMs that it is on
    std::uint8_t branch = 0;
  };

  bool is_worth_a_branch(const Chain& chain) const {
    const Calibration& calibration = program_.calibration;
    return chain.length >= calibration.branch_work * std::max<Int>(1, chain.waits) &&
           chain.sm_time <= calibration.branch_grid * static_cast<double>(chain.length);
  }

  // The earlier pieces that this one needs, in their order.
  std::vector<std::size_t> needed_by(std::size_t index) const {
    std::vector<std::size_t> needed;
    const Piece& piece = pieces_[index];
    for (const Hazard& hazard : program_.hazards_of(piece.first, piece.count)) {
      if (!hazard.binds() || hazard.earlier >= piece.first || hazard.earlier < pieces_[0].first)
        continue;
      const auto other =
          std::prev(std::ranges::upper_bound(pieces_, hazard.earlier, {}, &Piece::first));
      if (hazard.earlier.value < other->first.value + other->count)
        needed.push_back(other - pieces_.begin());
    }
    std::ranges::sort(needed);
    return needed;
  }

  // Where chains join, the oldest goes on, also if it has done a little more since.
  void add(std::size_t index, const Resources& resources) {
    const std::vector<std::size_t> needed = needed_by(index);
    ChainId id;
    const bool joins = std::ranges::any_of(
        needed, [&](std::size_t other) { return chain_of_[other] != chain_of_[needed.front()]; });
    for (const std::size_t other : needed) {
      const Chain& chain = chains_[chain_of_[other]];
      if (chain.tail == other ||
          (joins && chain.length - length_up_to_[other] < program_.calibration.branch_work))
        id = std::min(id, chain_of_[other]);
    }
    if (!id) id = chains_.add({.parent = needed.empty() ? ChainId() : chain_of_[needed.back()]});
    chain_of_.push_back(id);
    Chain& chain = chains_[id];
    if (!needed.empty() && chain_of_[needed.back()] != id) ++chain.waits;
    chain.tail = index;
    ++chain.pieces;
    for (std::uint32_t k = 0; k < pieces_[index].count; ++k) {
      const WorkId work(pieces_[index].first.value + k);
      const Ns length = program_.work[work].length();
      chain.length += length;
      // A large copy takes a whole engine, so no chain is worth a branch for those.
      chain.sm_time +=
          static_cast<double>(length) * resources.demand(program_.op(work)).touched / kWhole;
    }
    length_up_to_.push_back(chain.length);
  }

  Program& program_;
  const std::vector<Piece>& pieces_;
  Table<ChainId, Chain> chains_;
  std::vector<ChainId> chain_of_;
  std::vector<Ns> length_up_to_;  // of each piece's chain
};

// A backward pass runs on the streams of its forward pass, and has no line to change.
bool can_move(const Program& program, const Accesses& accesses, const HostCall& call) {
  return call.label && call.work_count > 0 && !program.trace->threads[call.thread].backward &&
         std::ranges::all_of(
             call.work(), [&](WorkId id) { return accesses.sight_of_known(id) >= Sight::kPart; });
}

bool is_one_chain(const Program& program, const HostCall& launch) {
  return std::ranges::all_of(launch.work() | std::views::drop(1), [&](WorkId id) {
    return std::ranges::binary_search(program.graph_edges, std::pair(id, WorkId(id.value - 1)));
  });
}

// A row ends where its thread waits, at anything on its stream that cannot move, and at the legacy
// stream's barrier.
class Rows {
 public:
  Rows(Program& program, const Resources& resources, Data& data)
      : program_(program), resources_(resources), data_(data) {}

  void add(HostCallId id) {
    const HostCall& call = program_.calls[id];
    const bool waits = call.wait != Wait::kNothing && call.stall != Reason::kQueueFull;
    const auto is_own = [&](const auto& row) {
      return program_.calls[row.second.back()].thread == call.thread;
    };
    for (auto row = rows_.begin(); waits && row != rows_.end();) {
      const auto& entry = *row++;
      if (is_own(entry)) close(entry.first);
    }
    if (!call.stream || (call.work_count == 0 && !is_marker(call.kind))) return;
    pass_barrier(call.stream);
    const bool moves = !waits && can_move(program_, data_.accesses, call);
    if (const auto row = rows_.find(call.stream); row != rows_.end() && (!moves || !is_own(*row)))
      close(call.stream);
    if (moves) rows_[call.stream].push_back(id);
  }

  void close_all() {
    while (!rows_.empty()) close(rows_.begin()->first);
  }

 private:
  void pass_barrier(StreamId stream) {
    const StreamKind kind = program_.trace->streams[stream].kind;
    const bool legacy = kind == StreamKind::kLegacy;
    if (!legacy && !joins_legacy_stream(kind)) return;
    if (std::exchange(legacy_last_, legacy) != legacy) {
      for (const StreamId other : std::exchange(since_barrier_, {})) close(other);
    }
    since_barrier_.insert(stream);
  }

  bool part(const std::vector<Piece>& pieces) {
    return pieces.size() > 1 && Chains(program_, resources_, pieces).assign_branches();
  }

  void close(StreamId stream) {
    auto entry = rows_.extract(stream);
    if (!entry) return;
    std::vector<HostCallId>& row = entry.mapped();
    std::vector<Piece> pieces;
    pieces.reserve(row.size());
    for (const HostCallId id : row)
      pieces.push_back({program_.calls[id].first_work, program_.calls[id].work_count});
    if (part(pieces)) return data_.splits.push_back({std::move(row)});
    for (const HostCallId id : row) {
      const HostCall& call = program_.calls[id];
      if (call.kind != CallKind::kGraphLaunch || !is_one_chain(program_, call)) continue;
      pieces.clear();
      for (const WorkId node : call.work()) pieces.push_back({node, 1});
      if (part(pieces)) data_.splits.push_back({{id}, /*within_graph=*/true});
    }
  }

  Program& program_;
  const Resources& resources_;
  Data& data_;
  std::map<StreamId, std::vector<HostCallId>> rows_;
  std::set<StreamId> since_barrier_;  // legacy streams, or else blocking ones
  bool legacy_last_ = false;
};

}  // namespace

void find_branches(Program& program, const Resources& resources, Data& data) {
  Rows rows(program, resources, data);
  for (const HostCallId id : program.calls.ids()) rows.add(id);
  rows.close_all();
}

}  // namespace streamcheck

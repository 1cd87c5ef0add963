// Goes through the work in the order of issue, and keeps each cell's last writer and its readers
// since. Only those are paired with the next to use it: all other pairs follow from these.

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>

#include "analyzer/data/data.h"

namespace streamcheck {
namespace {

using Kind = Hazard::Kind;

// Of a cell's readers. One is only forgotten for a later one on its stream, which stands for it.
constexpr std::size_t kReadersKept = 32;

Sureness overlap_of(const Access& a, const Access& b) {
  const auto starts_in = [](const Access& one, const Access& other) {
    return one.address >= other.address &&
           one.address < other.address + std::max<Int>(1, other.bytes);
  };
  if (!starts_in(a, b) && !starts_in(b, a))
    return a.cached || a.bytes == b.bytes ? Sureness::kNearby : Sureness::kPossible;
  if (a.vague || b.vague) return Sureness::kPossible;
  return a.bytes > 0 && b.bytes > 0 ? Sureness::kCertain : Sureness::kLikely;
}

bool same_range(const Access& a, const Access& b) {
  return a.address == b.address && a.bytes == b.bytes && a.allocation == b.allocation;
}

class Tracker {
 public:
  Tracker(Program& program, Data& data)
      : program_(program), data_(data), accesses_(data.accesses), cells_(accesses_.cells) {}

  Successors run() && {
    for (const HostCallId id : program_.calls.ids()) {
      const HostCall& call = program_.calls[id];
      if (call.gap > program_.calibration.framework_dispatch) free_until_ = call.first_work;
      if (call.kind == CallKind::kHostFunction) unseen_before_ = call.first_work;
      for (const WorkId work : call.work()) visit(work);
      if ((call.wait != Wait::kNothing && call.stall != Reason::kQueueFull) ||
          program_.finished_queries.find(id) != nullptr)
        free_until_ = WorkId(call.first_work.value + call.work_count);
    }
    return std::move(successors_);
  }

 private:
  struct Use {
    WorkId work;
    AccessId access;
  };
  struct Cell {
    Use writer;
    std::vector<Use> readers;
  };
  struct Ends {
    const Access* source = nullptr;
    const Access* destination = nullptr;
  };

  std::span<Cell> cells_of(const Access& access) {
    return std::span(cells_).subspan(access.first_cell, access.end_cell - access.first_cell);
  }

  void visit(WorkId id) {
    if (program_.op(id).direction == Direction::kUpload) look_for_repeat(id);
    if (accesses_.sight(id) == Sight::kHidden) unseen_before_ = id;
    found_.clear();
    for (const AccessId access : accesses_.of(id)) pair_up({id, access});
    for (const AccessId access : accesses_.of(id)) remember({id, access});
    std::ranges::sort(found_, std::greater(), [](const Hazard& one) {
      return std::tuple(one.earlier, one.kind, one.sureness, one.later_access, one.earlier_access);
    });
    // Of one pair, a hazard of a lesser kind stays only if it is surer.
    std::vector<Hazard>& all = program_.hazards;
    for (const Hazard& hazard : found_) {
      if (all.empty() || all.back().later != id || all.back().earlier != hazard.earlier ||
          all.back().sureness < hazard.sureness)
        all.push_back(hazard);
    }
  }

  // None for a copy.
  NameId name_of(WorkId id) const {
    const ShapeId shape = program_.op(id).shape;
    return shape ? program_.trace->shapes[shape].name : NameId();
  }

  void add(const Use& earlier, const Use& later, Kind kind) {
    if (!earlier.work) return;
    const Access& a = accesses_[earlier.access];
    const Access& b = accesses_[later.access];
    const auto written = [](const Access& one) {
      return one.writes ? one.sureness : Sureness::kNearby;
    };
    Sureness sureness = std::min(overlap_of(a, b), std::max(written(a), written(b)));
    // Launches of one kernel often share an output: by an offset argument, or by atomics.
    if (a.writes && b.writes && name_of(earlier.work) &&
        name_of(earlier.work) == name_of(later.work))
      sureness = std::min(sureness, Sureness::kPossible);
    found_.push_back({.later = later.work,
                      .earlier = earlier.work,
                      .later_access = later.access,
                      .earlier_access = earlier.access,
                      .kind = a.allocation == b.allocation ? kind : Kind::kReallocated,
                      .sureness = sureness});
  }

  void pair_up(const Use& use) {
    const Access& access = accesses_[use.access];
    for (const Cell& cell : cells_of(access)) {
      if (access.on_host) note_successor(cell, use);
      // Nobody writes what is never read. So a tensor is new only if the last has been read.
      const bool recycled = access.cached && access.replaces && !cell.readers.empty();
      if (access.writes) {
        for (const Use& reader : cell.readers)
          add(reader, use, recycled ? Kind::kRecycled : Kind::kOverwrite);
        if (!recycled && cell.writer.work && program_.op(cell.writer.work).kind == OpKind::kCopy)
          changed_.insert(cell.writer.work);
      }
      if (access.replaces && !cell.readers.empty()) continue;
      add(cell.writer, use, access.replaces && access.bytes > 0 ? Kind::kOverwrite : Kind::kResult);
    }
    Use newest = cells_[access.first_cell].writer;
    for (std::uint32_t i = access.nearby_cell; i < access.first_cell; ++i) {
      const Use& writer = cells_[i].writer;
      if (writer.work && (!newest.work || writer.work > newest.work)) newest = writer;
    }
    if (newest.work != cells_[access.first_cell].writer.work) add(newest, use, Kind::kResult);
  }

  void note_successor(const Cell& cell, const Use& use) {
    const Access& access = accesses_[use.access];
    const Use& last = cell.readers.empty() ? cell.writer : cell.readers.back();
    if (last.work && accesses_[last.access].writes == access.writes &&
        accesses_[last.access].address == access.address)
      successors_.try_emplace(last.work, use.work);
  }

  void remember(const Use& use) {
    const Access& access = accesses_[use.access];
    for (Cell& cell : cells_of(access)) {
      if (access.writes) {
        cell.writer = use;
        cell.readers.clear();
      } else if (cell.writer.work != use.work) {
        if (cell.readers.size() >= kReadersKept)
          forget_a_reader(cell, program_.op(use.work).stream);
        cell.readers.push_back(use);
      }
    }
  }

  void forget_a_reader(Cell& cell, StreamId stream) const {
    const auto oldest = std::ranges::find(
        cell.readers, stream, [&](const Use& reader) { return program_.op(reader.work).stream; });
    // With a new stream for each reader, there would be no end to them.
    if (oldest != cell.readers.end() || cell.readers.size() >= kReadersKept * kReadersKept)
      cell.readers.erase(oldest != cell.readers.end() ? oldest : cell.readers.begin());
  }

  // Of a flat copy between the host and a buffer on the device.
  std::optional<Ends> ends_of(WorkId id, Direction direction) const {
    if (!id || program_.op(id).direction != direction || accesses_.sight(id) != Sight::kWhole)
      return std::nullopt;
    Ends ends;
    for (const AccessId one : accesses_.of(id)) {
      if (accesses_[one].vague) return std::nullopt;
      (accesses_[one].writes ? ends.destination : ends.source) = &accesses_[one];
    }
    return ends.source != nullptr && ends.destination != nullptr ? std::optional(ends)
                                                                 : std::nullopt;
  }

  bool written_after(const Access& access, WorkId id) {
    return std::ranges::any_of(cells_of(access), [&](const Cell& cell) {
      return cell.writer.work && cell.writer.work > id;
    });
  }

  // The copy after which the GPU had the bytes that this one may be bringing again.
  WorkId original_of(WorkId id, const Ends& own) {
    const WorkId download = cells_[own.source->first_cell].writer.work;
    if (const auto ends = ends_of(download, Direction::kDownload);
        ends && same_range(*ends->source, *own.destination) &&
        !written_after(*own.destination, download) &&
        program_.op(download).stream == program_.op(id).stream)
      return download;
    // A caching allocator has a new place for each upload, so there its line has to tell.
    const WorkId by_line =
        std::exchange(last_uploads_[program_.calls[program_.work[id].call].label], id);
    const WorkId upload =
        own.destination->cached ? by_line : cells_[own.destination->first_cell].writer.work;
    const auto ends = ends_of(upload, Direction::kUpload);
    if (!ends || changed_.contains(upload)) return {};
    return (own.destination->cached ? ends->destination->bytes == own.destination->bytes
                                    : same_range(*ends->destination, *own.destination))
               ? upload
               : WorkId();
  }

  void look_for_repeat(WorkId id) {
    const std::optional<Ends> own = ends_of(id, Direction::kUpload);
    const WorkId original = own ? original_of(id, *own) : WorkId();
    if (!own || !original || original < unseen_before_) return;
    // The hash is of what the source held when the upload was issued.
    if (written_after(*own->source, original)) return;
    if (program_.trace->evidence.host_memory) {
      const std::optional<bool> same = have_same_bytes(program_, original, id);
      if (same == true) data_.repeats.push_back({id, original, /*hashed=*/true});
      const Hash* now = program_.trace->memory.hashes.find(program_.work[id].op);
      if (!same && now != nullptr && now->whole) data_.unproven.push_back(id);
      return;
    }
    const bool same_source = std::ranges::any_of(accesses_.of(original), [&](AccessId one) {
      return same_range(accesses_[one], *own->source);
    });
    if (same_source && original >= free_until_ &&
        program_.op(id).host_memory == MemoryKind::kPinned)
      data_.repeats.push_back({id, original});
  }

  Program& program_;
  Data& data_;
  const Accesses& accesses_;
  std::vector<Cell> cells_;
  std::vector<Hazard> found_;
  Successors successors_;
  std::set<WorkId> changed_;  // copies whose destination was written again
  std::map<LabelId, WorkId> last_uploads_;
  // Hidden work or a host function may have changed any memory since the work before this.
  WorkId unseen_before_{0};
  // The host has waited or paused since it issued the work before this, and so could change its
  // buffers.
  WorkId free_until_{0};
};

}  // namespace

Successors find_hazards(Program& program, Data& data) { return Tracker(program, data).run(); }

}  // namespace streamcheck

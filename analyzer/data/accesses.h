#pragma once

// Which memory each piece of work uses, and how. A copy says so itself. A kernel has only
// addresses, so how far it reaches from each is presumed:
//
// - to the end of the allocation;
// - to the next address that the same parameter is given, where launches share one out in slices;
// - to the next address at which anything is written, in the memory of a caching allocator.
//
// Memory is cut into cells at each of these ends, so that an access is a range of cells.

#include <cstdint>
#include <ranges>

#include "analyzer/program/program.h"

namespace streamcheck {

struct Access {
  Int address = 0;
  Int bytes = 0;  // 0 for a kernel's
  AllocationId allocation{};
  std::uint32_t first_cell = 0;
  std::uint32_t end_cell = 0;
  // A tensor that begins in one of the cells from here to `first_cell` may reach this far.
  std::uint32_t nearby_cell = 0;
  bool writes = false;
  Sureness sureness = Sureness::kCertain;  // that it writes
  bool replaces = false;                   // it writes, and has no use for what was there
  bool on_host = false;
  bool cached = false;
  // It may keep to a part of its cells: it is strided, or others address parts of the allocation.
  bool vague = false;
};

// How well the accesses of a piece of work are known, the worst first.
enum class Sight : std::uint8_t {
  kHidden,    // it has others, which the recording lacks
  kSlices,    // it writes a slice whose ends no copy bears out
  kPart,      // it uses another part of an allocation, such as a tensor, and may reach beyond that
  kUnsigned,  // it has no signature to say whether its pointers lead to others
  kWhole,
};

struct Accesses {
  // Launches with the same addresses share one.
  using FootprintId = Id<struct FootprintTag>;
  struct Footprint {
    AccessId first{};
    std::uint32_t count = 0;
    Sight sight{};
    bool reads_hidden = false;  // through a const pointer to memory that is not known
  };
  Table<AccessId, Access> all{};
  Table<FootprintId, Footprint> footprints{};
  Table<WorkId, FootprintId> by_work{};
  std::size_t cells = 0;

  const Access& operator[](AccessId id) const { return all[id]; }
  Sight sight(WorkId id) const {
    return footprints[by_work[id]].reads_hidden ? Sight::kHidden : sight_of_known(id);
  }
  Sight sight_of_known(WorkId id) const { return footprints[by_work[id]].sight; }
  auto of(WorkId id) const {
    const Footprint& footprint = footprints[by_work[id]];
    return std::views::iota(footprint.first.value, footprint.first.value + footprint.count) |
           std::views::transform([](std::uint32_t index) { return AccessId(index); });
  }
};

Accesses find_accesses(const Program& program);

}  // namespace streamcheck

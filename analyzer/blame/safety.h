#pragma once

// Whether a fix may take its orders away, and whether a program lacks one that it needs.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analyzer/blame/evidence.h"
#include "analyzer/graph/order.h"

namespace streamcheck {

struct BufferFact {
  Int address = 0;
  Int bytes = 0;  // 0 if they are not known
  MemoryKind memory{};
  bool cached = false;         // a part of a caching allocator's memory
  std::optional<Site> site{};  // of its allocation
};

struct UseFact {
  std::optional<WorkFact> work{};  // none for the host
  bool writes = false;
  std::optional<Site> site{};
};

// What keeps two uses of a buffer apart at the price that a finding gives.
enum class Guard : std::uint8_t {
  kEvent,
  kSecondBuffer,
  kOwnBuffers,  // one for each stream, where the memory used to be freed in between
  kHostWait,
  kSecondHostBuffer,
};

// It stands for all that are between the same two lines.
struct Conflict {
  BufferFact buffer{};
  UseFact first{};
  UseFact second{};
  Sureness sureness{};
  Guard guard{};
  Int count = 1;
};

enum class Safety : std::uint8_t { kNoConflictSeen, kUnknown, kNeeded };
constexpr auto spellings(Safety /*tag*/) {
  return std::to_array<std::string_view>({"no-conflict-seen", "unknown", "needed"});
}

struct Assessment {
  Safety safety{};
  std::vector<Conflict> conflicts{};  // for kNeeded; the surest first
  Remark doubt{};                     // for kUnknown: why

  bool needs(Guard guard) const {
    return std::ranges::find(conflicts, guard, &Conflict::guard) != conflicts.end();
  }
};

struct Fixing {
  Edits before;
  Edits after;
};

// What a fix would part if it were made with no guard, in any of these ways: by itself, or after
// others. Two orders can stand in for each other, so that either may go, but not both. Nothing may
// hinder a race check.
Assessment assess(const Model& model, std::span<const Fixing> ways);

// Uses of one buffer, one of them writing, that nothing orders. The surest first.
std::vector<Conflict> find_races(const Model& model);
// Why a trace could have races that are not found, or seem to have some. Empty if it cannot.
std::string_view hinders_race_check(const Model& model);

}  // namespace streamcheck

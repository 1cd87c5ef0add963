#pragma once

// Chooses what to read of a long file, so that neither time nor memory goes into steps that are
// like others, or that are outside the window.

#include <limits>
#include <optional>

#include "trace/fold/census.h"

namespace streamcheck {

struct Selection {
  // As in a window: counted from the issue of the first operation.
  std::optional<Ns> from{};
  std::optional<Ns> to{};
  // With more operations than this in the window, the run is folded if it can be.
  Int fold_from = std::numeric_limits<Int>::max();
  // The least that a piece has. It should hold several steps, and far more than a launch queue.
  Int piece_operations = Int{1} << 15;
};

// Restricts the database to the rows that are needed. The result is empty unless those are
// stretches that stand for others.
Fold select_rows(Database& db, const FileLayout& layout, const Selection& selection);

}  // namespace streamcheck

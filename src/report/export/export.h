#pragma once

#include <ostream>
#include <span>

#include "src/report/report.h"

namespace streamcheck {

// Several reports go on one timeline, by their machines' clocks, which begins with the earliest.
using Reports = std::span<const std::unique_ptr<Report>>;

// A row for each stretch in which a device ran one mix of two or more operations. With several
// reports, a last column has the index of each.
void write_overlap_csv(Reports reports, std::ostream& out);

// Chrome's trace JSON, which Perfetto opens. The reports must have models.
void write_perfetto(Reports reports, std::ostream& out);

}  // namespace streamcheck

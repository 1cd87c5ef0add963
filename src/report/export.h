#pragma once

#include <ostream>

#include "src/report/report.h"

namespace streamcheck {

// Chrome's trace JSON, which Perfetto opens. The report must have a model.
void write_perfetto(const Report& report, std::ostream& out);

// A row for each stretch in which a device ran one mix of two or more operations.
void write_overlap_csv(const Report& report, std::ostream& out);

}  // namespace streamcheck

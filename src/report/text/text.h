#pragma once

#include <string>

#include "src/report/report.h"
#include "src/terminal/terminal.h"

namespace streamcheck {

// The verdict, the findings, the limit that remains, and how far to trust them.
std::string diagnosis_text(const Report& report, const Diagnosis& diagnosis,
                           const Terminal& terminal, bool all);

// What the job's ranks wait for, those side by side, and which is the slowest. Empty for one
// process.
std::string ranks_text(const Report& report, const Terminal& terminal, bool all);

// The calls that threads were stuck in, and the kernels that had not finished. Empty if none.
std::string ending_text(const Ending& ending, const Terminal& terminal, bool all);

// A row of characters for each of the busiest streams, with a scale and a legend.
std::string draw_timeline(const Report& report, const Terminal& terminal);

// "app on NVIDIA H100: 31.8 ms, 64 kernels, 5 streams"
std::string title_text(const Report& report);

// How busy each GPU was, and what overlapped there.
std::vector<std::string> overlap_lines(const Report& report);

// With `all`, lists are not cut to their first few entries.
std::string text_report(const Report& report, const Terminal& terminal, bool all);

}  // namespace streamcheck

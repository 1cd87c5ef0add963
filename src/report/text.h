#pragma once

#include <string>

#include "src/report/report.h"
#include "src/report/terminal.h"

namespace streamcheck {

// With `all`, lists are not cut to their first few entries.
std::string text_report(const Report& report, const Terminal& terminal, bool all);

}  // namespace streamcheck

#pragma once

#include <string>

#include "src/report/report.h"

namespace streamcheck {

// One page that needs no other file. The report must have a diagnosis.
std::string html_report(const Report& report);

}  // namespace streamcheck

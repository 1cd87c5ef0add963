#pragma once

#include <string>

#include "src/report/json/json_values.h"
#include "src/report/report.h"

namespace streamcheck {

// docs/json-report.md has the keys. None may ever be removed or change its meaning.
std::string json_report(const Report& report);
// For a run in which no GPU work ever ended.
std::string json_report(const Ending& ending);

// The keys that list streams, kernels and copies.
Json overlap_json(const Report& report);

Json conflict_json(const Conflict& conflict);

}  // namespace streamcheck

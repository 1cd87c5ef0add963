#pragma once

// How the recorded work got in each other's way.

#include "analyzer/graph/model.h"

namespace streamcheck {

Table<WorkId, Crowding> find_crowding(const Program& program, const Resources& resources);

// Takes that contention out of the recorded durations. The replay puts its own back in.
Table<WorkId, Ns> lengths_alone(const Program& program, const Resources& resources,
                                Estimate estimate);

}  // namespace streamcheck

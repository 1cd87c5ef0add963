#pragma once

// Which host calls wait, and for what.

#include "analyzer/graph/model.h"
#include "analyzer/graph/work_index.h"

namespace streamcheck {

// Marks every call that may wait by CUDA's rules.
void assume_waits(Program& program);

// Takes back the waits that the timing contradicts, and divides the others into head and tail.
void confirm_waits(Program& program, const Observed& observed,
                   const Table<WorkId, Crowding>& crowding, const WorkIndex& ends);

}  // namespace streamcheck

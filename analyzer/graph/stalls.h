#pragma once

#include "analyzer/graph/model.h"
#include "analyzer/graph/work_index.h"

namespace streamcheck {

// Finds what held up calls that do not wait by CUDA's rules but were slow: a full launch queue,
// full staging memory, another thread's call, or the loading of a kernel.
void infer_stalls(Program& program, const TypicalCosts& typical, const WorkIndex& ends);

}  // namespace streamcheck

#pragma once

#include "analyzer/graph/model.h"
#include "analyzer/graph/work_index.h"

namespace streamcheck {

// Looks for what held back work that was ready, had room and still started late: lazy loading, a
// shared connection, or an event wait that the trace does not show. True if it found any.
bool explain_late_work(Model& model, const WorkIndex& ends);

}  // namespace streamcheck

#pragma once

#include "analyzer/graph/program.h"

namespace streamcheck {

// Orders the work of each graph launch: by the graph's edges where the trace has them, and
// otherwise after the node that ended last before it began.
void link_graph_nodes(Program& program);

}  // namespace streamcheck

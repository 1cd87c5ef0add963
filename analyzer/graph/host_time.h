#pragma once

#include "analyzer/graph/program.h"

namespace streamcheck {

// Divides the time before each call into the program's own, the recorder's and the driver's
// loading, and finds where a thread was waiting for another one.
void divide_host_time(Program& program, const Window& window);

}  // namespace streamcheck

#pragma once

#include "trace/model/trace.h"

namespace streamcheck {

// In some frameworks the user's thread waits for the GPU with no CUDA call: JAX's `float(loss)`
// sleeps until a thread of the runtime wakes it. Where samples show such a sleep that ends as the
// GPU runs dry, this adds a sync with the user's line. The trace must be linked and in order.
void add_sampled_waits(Trace& trace);

}  // namespace streamcheck

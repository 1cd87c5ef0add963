#pragma once

#include "analyzer/graph/observe.h"

namespace streamcheck {

// No tool records when a host function runs. It began when its stream and the callback thread were
// both free, and it ended when its stream went on. False if the program has no host functions.
bool time_callbacks(Program& program, const Observed& observed);

}  // namespace streamcheck

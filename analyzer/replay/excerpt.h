#pragma once

#include "analyzer/graph/model.h"

namespace streamcheck {

// A run of `count` steps as a model of its own, with just what a replay needs. What they waited for
// outside the run is taken as done.
Model excerpt(const Model& model, StepId first, std::size_t count);

}  // namespace streamcheck

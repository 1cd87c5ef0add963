#pragma once

// The sentences that causes build their evidence from.

#include <fmt/format.h>

#include <string>

#include "analyzer/causes/cause.h"
#include "analyzer/wording.h"

namespace streamcheck {

// "`compute` (stream 14)", "a 4 MiB upload (default stream)".
std::string work_phrase(const Model& model, WorkId id);
// The same without its stream or quotes: "compute", "4 MiB upload".
std::string work_name(const Model& model, WorkId id);
// "`cudaFree`": the name that the user wrote, where the stack shows it.
std::string call_phrase(const Model& model, StepId id);
std::string_view call_name(const Model& model, StepId id);

// When the work was issued and started, and the chain of what it waited for.
std::string held_work_sentence(const Model& model, WorkId id);
// How long the call took, what it waited for, and when its thread next issued work.
std::string slow_call_sentence(const Model& model, StepId id);

// The first work that the thread issued from this step on; else none.
WorkId next_work(const Model& model, StepId from, ThreadId thread);
// The work that waited longest for this reason, because of one of the case's steps; else none.
WorkId most_delayed(const Case& found, Reason reason);

}  // namespace streamcheck

#pragma once

// This process's plan, and its tally.

#include <cstdint>

#include "protocol/plan.h"

namespace streamcheck::intervene {

const Plan& plan();
bool plan_has(Action action);

// Whether the plan has that action for this kind of call at the place that the thread is calling
// from. It reads the stack only if there is such a rule for some place.
bool applies(Action action, CallKind call);

// These do nothing outside `try`. Each returns the count before.
Int count(Int Tally::* what);
void add_entry(std::uint64_t entry);
void note_mark(std::size_t which);

}  // namespace streamcheck::intervene

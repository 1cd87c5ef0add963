#pragma once

// Turns findings into changes that can be made from outside. The library changes every call at a
// site, the last of a loop too, and has only so many ways to. So each change is put as edits of its
// own, and those are what is judged safe or not, and priced.

#include <string>
#include <vector>

#include "protocol/plan.h"
#include "src/report/report.h"
#include "src/report/words/settings.h"

namespace streamcheck {

struct Intervention {
  Finding finding{};  // its `fix` has the edits that are really made
  std::vector<Rule> rules{};
  const Setting* setting = nullptr;
  std::string obstacle{};  // why it is not to be tried; empty if it is
  bool unsafe = false;     // it is tried against a needed order, because the user said so
};
using Interventions = std::vector<const Intervention*>;

// One for each finding that a report shows, and for each cause in `forced` that has suspects and no
// finding. The report must be of a run under the library.
std::vector<Intervention> plan_interventions(const Report& report,
                                             const std::vector<std::string>& forced,
                                             std::size_t most_tried);

// The main loop if any of them recurs in it; else none, for the window.
PhaseId scope_of(const Report& report, const Interventions& set);
double predicted_speedup(const Report& report, const Interventions& set, bool untraced);
// A sentence on an order that is needed and that they would remove together. Empty if none.
std::string needed_order(const Report& report, const Interventions& set);

// "skipped the sync".
std::string change_text(const Intervention& intervention);

}  // namespace streamcheck

#pragma once

// A cause finds the calls that may be at fault and says how its fix would change each. It does not
// judge them: the replay does, and a suspect whose fix gains nothing is never reported.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/blame/evidence.h"
#include "analyzer/blame/safety.h"
#include "analyzer/graph/edits.h"
#include "analyzer/loops/loops.h"
#include "analyzer/model/model.h"

namespace streamcheck {

struct Suspect {
  HostCallId call{};
  Edit edit{};
  // What it visibly cost. This only picks the worst instance and orders call sites.
  Ns cost = 0;
  // Set for a call that changes along with another suspect, and is not counted or shown itself.
  HostCallId part_of{};
  SiteId site{};  // set if the line to change is not that of the call
  // Suspects of different chores have different fixes, and are priced apart. One call can be both.
  Chore chore = Chore::kOther;

  HostCallId shown() const { return part_of ? part_of : call; }
};

// A finding's suspects, for Cause::advise.
struct Case {
  const Model& model;
  std::span<const Suspect> suspects;
  HostCallId worst;            // the suspect that the evidence is to be about, which call() gives
  Int calls = 0;               // how many suspects there are
  Ns cost = 0;                 // of them all
  const Loop* loop = nullptr;  // in which they recur, if any
  const Assessment* assessment = nullptr;  // for a cause that removes an order

  const HostCall& call() const { return model.program.calls[worst]; }
  const Suspect& suspect() const {
    return *std::ranges::lower_bound(suspects, worst, {}, &Suspect::call);
  }
  const Edit& edit() const { return suspect().edit; }
  // Past the warm-up, if it is in a loop.
  bool counts(const Suspect& one) const {
    return loop == nullptr || !loop->is_steady(worst) || loop->is_steady(one.call);
  }
};

struct Advice {
  Remark headline{};  // stands alone
  std::vector<Fact> evidence{};
  std::vector<HostShare> host{};  // where it is part of the answer
  std::string fix{};
  // What to make sure of first. Where the fix removes an order, this is for when its safety is not
  // known, and `caveat` is added in any case.
  std::string check{};
  std::string_view caveat{};
  // The fix is worded with these. Any other that a conflict needs is added to it.
  std::vector<Guard> guards{};
  Remark doubt{};            // set if the cause knows of a reason why the fix may not be safe
  bool inferred = false;     // from timing, where another trace could have shown it directly
  bool upper_bound = false;  // the edit removes more than a real fix can
  std::string_view after{};  // a cause whose fix has to be made before this one can be
};

// Whether a cause gives one finding (kWhole), or one for each function or line. Suspects are split
// only where their gains add up; call sites that hide each other stay in one finding.
enum class Grouping : std::uint8_t { kWhole, kByFunction, kByLine };

// Whether a suspect's cost recurs, or is reported as paid once. `find` need not look for loops.
enum class Recurrence : std::uint8_t {
  kAlways,        // one fix for all, wherever they are: a setting
  kInLoopsIfAny,  // one fix for all that are in loops, or else for all others
  kOnce,
  kIfRepeated,             // it recurs if its line makes the call again in another step
  kIfRepeatedAfterWarmUp,  // caching allocators repeat their calls, but only in the first steps
  kIfInMostSteps,
  kOnlyInLoop,  // outside one, the fix costs more than it gains
};

// What it means that a suspect is paid once, in a program that has a loop.
enum class Once : std::uint8_t {
  kWork,     // it sets the verdict if most GPU work is outside the loops
  kStartUp,  // it is listed apart, since it says nothing of the work that the program is for
  kFixed,    // the fix is to make the call once, so there is nothing to list
};

struct Cause {
  std::string_view name;
  Grouping grouping;
  Recurrence recurrence;
  std::vector<Suspect> (*find)(const Model&);  // in the order of their calls
  Advice (*advise)(const Case&);
  // What the trace lacks for checking it, wholly or in part. Null or empty if nothing.
  std::string_view (*lacks)(const Model&) = nullptr;
  // Changes the edits of the suspects that are paid once, where the fix then has another price.
  void (*when_once)(const Model&, std::vector<Suspect>&) = nullptr;
  Once once = Once::kWork;
  // The fix is a rewrite, which is not worth listing for a gain that is within the noise.
  bool is_rewrite = false;
  // Where that cause is found in the same loop, a small finding of this one is more of the same.
  std::string_view small_part_of{};
  // Where that cause's fix wins the same time, it is the smaller change and is listed first.
  std::string_view gives_way_to{};
  bool removes_order = false;
  // The same cause with another fix, which is priced and listed by itself.
  const Cause* other_form = nullptr;
};

std::span<const Cause* const> all_causes();

// Its price is sure only once the ranks are joined.
inline constexpr std::string_view kExposedCommunicationName = "exposed-communication";
// It is found only then, and so has no Cause.
inline constexpr std::string_view kLateRank = "late-rank";
std::vector<std::string_view> cause_names();

}  // namespace streamcheck

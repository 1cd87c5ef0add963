#pragma once

// What several causes look for in a program, and say about it.

#include <fmt/format.h>

#include <string>
#include <vector>

#include "analyzer/blame/host_activity.h"
#include "analyzer/causes/cause.h"
#include "base/text.h"

namespace streamcheck {

// Whether a library made the call while it made or destroyed a handle or a plan.
bool serves_handle(const Model& model, const HostCall& call);

// The calls that `pick` returns a Change for, as suspects that cost their whole length.
// Calls after the last one that issues work are skipped: there is nothing left for them to delay.
// So are those inside a library's handle, which alloc-in-loop takes as a whole.
template <class Pick>
std::vector<Suspect> calls_before_last_work(const Model& model, Pick pick) {
  const Program& program = model.program;
  std::vector<Suspect> suspects;
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    if (call.first_work.value + call.work_count == program.work.size()) break;
    if (serves_handle(model, call)) continue;
    if (const Change changes = pick(call); changes != Change::kNone) {
      suspects.push_back({id, changes, call.end - call.start});
    }
  }
  return suspects;
}

// The calls of these two kinds, to be removed. It skips those that were only blocked by
// another thread's call.
std::vector<Suspect> acquiring_and_releasing(const Model& model, CallKind acquire,
                                             CallKind release);

// Every call that waits for this reason.
std::vector<Suspect> stalled_calls(const Model& model, Reason stall, Change changes);

// The fix in the terms of the framework that the worst call went through, if it has its own.
std::string fix_text(const Case& found, Remedy remedy, std::string_view in_cuda_terms);

// Adds to the fix what keeps the orders that are needed, and words the check by what is known.
void make_safe(const Case& found, Assessment& assessment, Advice& advice);

// The work that waited longest for this reason, because of one of the case's calls; else none.
WorkId most_delayed(const Case& found, Reason reason);

// The longest time before this call that is still the cost of making calls, and not other work.
Ns dispatch_limit(const Model& model, const HostCall& call);

// What the suspects' threads did while the GPU idled, up to the next work that each issued.
std::vector<HostShare> host_of(const Case& found);

// "train.py:50", or a function where there is no line.
std::string line_name(const Site& site);

// The last call of each thread that issues work. What comes after it delays none.
Table<ThreadId, HostCallId> last_issues(const Program& program);

// A download so small that its size is not why anyone waits for it: a loss, a count, a flag.
bool is_readback(const Model& model, const Operation& copy);

// An upload of a value or two.
bool is_scalar_upload(const Model& model, const Operation& copy);

// Null unless this upload brings what the GPU has already.
const Repeat* repeat_of(const Model& model, WorkId upload);

// The calls that capture, update and destroy graphs, and instantiate what was just captured.
std::vector<HostCallId> graph_building_calls(const Model& model);

// The copy that this sync exists to complete, as in `.item()` or `.to("cuda")`; else none.
HostCallId copy_completed_by(const Model& model, const HostCall& sync);

// Gives a stream of its own to each thread that queues on a stream together with others. Threads
// that hand work to each other do not count. A framework's backward thread, one that launches
// collectives, and those that they work for, always stay together.
std::vector<Suspect> threads_sharing_a_stream(const Model& model, bool legacy);
Int thread_count(const Case& found);

}  // namespace streamcheck

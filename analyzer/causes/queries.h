#pragma once

// Questions about a program that several causes ask.

#include <vector>

#include "analyzer/causes/cause.h"

namespace streamcheck {

// The steps that `pick` returns an edit for, as suspects that cost their whole length.
// Steps after the last one that issues work are skipped: there is nothing left for them to delay.
template <class Pick>
std::vector<Suspect> calls_before_last_work(const Model& model, Pick pick) {
  const Program& program = model.program;
  std::vector<Suspect> suspects;
  for (const StepId id : program.steps.ids()) {
    const Step& step = program.steps[id];
    if (step.first_work.value + step.work_count == program.work.size()) break;
    if (const Edit edits = pick(step); edits != Edit::kNone) {
      suspects.push_back({id, edits, step.end - step.start});
    }
  }
  return suspects;
}

// The calls of these two kinds, to be removed. One that only waited for another thread's call is
// that call's doing.
std::vector<Suspect> acquiring_and_releasing(const Model& model, CallKind acquire,
                                             CallKind release);

// Every step that waits for this reason.
std::vector<Suspect> stalled_calls(const Model& model, Reason stall, Edit edits);

// Null if the trace has no stack for it.
const Site* site_of(const Model& model, const Step& step);
Framework framework_of(const Model& model, const Step& step);

// How long the step's GPU had nothing to do in [from, to).
Ns idle_time(const Model& model, const Step& step, Ns from, Ns to);

// The longest time before this call that is still the cost of making calls, and not other work.
Ns dispatch_limit(const Model& model, const Step& step);

// A download so small that its size is not why anyone waits for it: a loss, a count, a flag.
bool is_readback(const Operation& copy);

// The copy that this sync exists to complete, as in `.item()` or `.to("cuda")`; else none.
StepId copy_completed_by(const Model& model, const Step& sync);

// Gives a stream of its own to each thread that queues on a stream together with others. Threads
// that hand work to each other, like PyTorch's main and backward threads, do not count.
std::vector<Suspect> threads_sharing_a_stream(const Model& model, bool legacy);
Int thread_count(const Case& found);

}  // namespace streamcheck

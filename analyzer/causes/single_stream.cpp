#include <algorithm>

#include "analyzer/causes/causes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/queries.h"

namespace streamcheck {
namespace {

// Smaller copies are mostly latency, and are not worth a stream.
constexpr Int kSliceBytes = Int{64} << 10;
// One upload, kernel and download have nothing to overlap with.
constexpr Int kFewestRounds = 2;

bool is_slice(const Operation* op) {
  return op != nullptr && op->bytes >= kSliceBytes &&
         (op->direction == Direction::kUpload || op->direction == Direction::kDownload);
}

struct Use {
  Ns time = 0;
  Int uploads_then_kernel = 0;
  Int kernels_then_download = 0;
  bool uploaded = false;
  bool computed = false;
};

// The streams that carry most of their device's work, in rounds of copies and kernels.
Table<StreamId, bool> pipelines(const Model& model) {
  const Trace& trace = model.trace();
  Table<StreamId, Use> uses(trace.streams.size());
  Table<ContextId, Ns> all(trace.contexts.size());
  for (const WorkId id : model.program.work.ids()) {
    const Operation& op = model.program.op(id);
    Use& use = uses[op.stream];
    use.time += model.program.work[id].length();
    all[trace.streams[op.stream].context] += model.program.work[id].length();
    if (op.kind == OpKind::kKernel) {
      use.uploads_then_kernel += std::exchange(use.uploaded, false) ? 1 : 0;
      use.computed = true;
    } else if (is_slice(&op) && op.direction == Direction::kUpload) {
      use.uploaded = true;
    } else if (is_slice(&op)) {
      use.kernels_then_download += std::exchange(use.computed, false) ? 1 : 0;
    }
  }
  Table<StreamId, bool> found;
  for (const StreamId id : uses.ids()) {
    const Use& use = uses[id];
    found.add(std::max(use.uploads_then_kernel, use.kernels_then_download) >= kFewestRounds &&
              3 * use.time > 2 * all[trace.streams[id].context]);
  }
  return found;
}

std::vector<Suspect> find(const Model& model) {
  std::vector<Suspect> suspects = threads_sharing_a_stream(model, /*legacy=*/false);
  Table<StreamId, bool> split = pipelines(model);
  for (const Suspect& suspect : suspects) split[model.program.steps[suspect.step].stream] = false;
  for (const StepId id : model.program.steps.ids()) {
    const Step& step = model.program.steps[id];
    if (step.call && is_slice(model.program.sole_op(step)) && split[step.stream]) {
      suspects.push_back({id, Edit::kCopyStream, model.program.work[step.first_work].length()});
    }
  }
  std::ranges::sort(suspects, {}, &Suspect::step);
  return suspects;
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  const std::string stream = stream_name(model.trace(), found.step().stream);
  if (std::ranges::lower_bound(found.suspects, found.worst, {}, &Suspect::step)->edits ==
      Edit::kOwnStream) {
    return {.headline = fmt::format("{} queue their work on {}",
                                    count_text(thread_count(found), "thread"), stream),
            .evidence = held_work_sentence(model, found.step().first_work),
            .fix = "give each thread a stream",
            .check = "no thread may rely on the shared stream to see another's results"};
  }
  return {
      .headline = fmt::format("{} and the kernels between them took turns on one stream",
                              count_text(found.calls, "copy", "copies")),
      .evidence = fmt::format("No kernel of {} could run during its {} of copies. For example, {}",
                              stream, duration_text(found.cost),
                              held_work_sentence(model, found.step().first_work)),
      .fix = framework_of(model, found.step()) == Framework::kPyTorch
                 ? "prefetch the next batch inside `with torch.cuda.stream(side):`, and call "
                   "wait_stream(side) before using it"
                 : "deal the slices out to three or more streams, each with its upload, kernel and "
                   "download",
      .check =
          "the slices must be independent, and each one in flight needs device buffers of its own"};
}

}  // namespace

const Cause kSingleStream{"single-stream", Grouping::kWhole, Recurrence::kAlways, find, advise};

}  // namespace streamcheck

#include <algorithm>

#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

bool is_slice(const Model& model, const Operation* op) {
  return op != nullptr && op->bytes >= model.calibration().slice_bytes &&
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
    } else if (is_slice(model, &op) && op.direction == Direction::kUpload) {
      use.uploaded = true;
    } else if (is_slice(model, &op)) {
      use.kernels_then_download += std::exchange(use.computed, false) ? 1 : 0;
    }
  }
  Table<StreamId, bool> found;
  for (const StreamId id : uses.ids()) {
    const Use& use = uses[id];
    found.add(std::max(use.uploads_then_kernel, use.kernels_then_download) >=
                  model.calibration().pipeline_rounds &&
              3 * use.time > 2 * all[trace.streams[id].context]);
  }
  return found;
}

std::vector<Suspect> find(const Model& model) {
  std::vector<Suspect> suspects = threads_sharing_a_stream(model, /*legacy=*/false);
  Table<StreamId, bool> split = pipelines(model);
  for (const Suspect& suspect : suspects) split[model.program.calls[suspect.call].stream] = false;
  Table<StreamId, HostCallId> downloads(split.size());  // if that is the stream's last work
  for (const HostCallId id : model.program.calls.ids()) {
    const HostCall& call = model.program.calls[id];
    if (!call.label || !call.stream || !split[call.stream]) continue;
    HostCallId& download = downloads[call.stream];
    if (call.work_count > 0) download = {};
    if (const Operation* op = model.program.sole_op(call); is_slice(model, op)) {
      if (repeat_of(model, call.first_work) != nullptr) continue;  // it need not be made at all
      suspects.push_back({id, Change::kCopyStream, model.program.work[call.first_work].length()});
      if (op->direction == Direction::kDownload) download = id;
    } else if (call.kind == CallKind::kEventRecord && download) {
      suspects.push_back({id, Change::kCopyStream, 0, download});
    }
  }
  std::ranges::sort(suspects, {}, &Suspect::call);
  return suspects;
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  const StreamFact stream = stream_fact(model.trace(), found.call().stream);
  if (found.edit().changes == Change::kOwnStream) {
    return {.headline = {"{} queue their work on {}",
                         {count_text(thread_count(found), "thread"), stream}},
            .evidence = {held_work(model, found.call().first_work)},
            .fix =
                "give each thread a stream, and sync the device before the threads begin and after "
                "they end",
            .check = "no thread may rely on the shared stream to see another's results"};
  }
  return {.headline = {"{} and the kernels between them took turns on one stream",
                       {count_text(found.calls, "copy", "copies")}},
          .evidence = {Remark{"No kernel of that stream could run during its {} of copies. "
                              "For example,",
                              {duration_text(found.cost)}},
                       held_work(model, found.call().first_work)},
          .fix = fix_text(
              found, Remedy::kCopyOnSideStream,
              "issue the uploads on a stream of their own, and the downloads on another. With "
              "events, make each kernel wait for its upload, and each download for its kernel. "
              "Where you sync the stream, sync all three"),
          .check = "each slice in flight needs device buffers of its own"};
}

}  // namespace

extern const Cause kIndependentWork;
extern const Cause kSingleStream{.name = "single-stream",
                                 .grouping = Grouping::kWhole,
                                 .recurrence = Recurrence::kInLoopsIfAny,
                                 .find = find,
                                 .advise = advise,
                                 .removes_order = true,
                                 .other_form = &kIndependentWork};

}  // namespace streamcheck

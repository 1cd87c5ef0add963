// A collective runs with no compute beside it. There are five reasons, each with a fix of its own,
// and a collective gets the first that fits.

#include <algorithm>
#include <map>

#include "analyzer/causes/patterns.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

enum class Form : std::uint8_t { kHidden, kNoRoom, kSmall, kEarlyWait, kTurns, kBare };

// Kernels that a chunked collective could overlap are among so many before it.
constexpr std::size_t kProducers = 3;
// So many small collectives become one.
constexpr std::size_t kBucket = 32;

struct Exposure {
  WorkId work{};
  CollectiveKind kind{};
  Int bytes = 0;  // 0 if the trace does not say
  Ns exposed = 0;
  Ns crowded = 0;     // how long it waited for an SM
  WorkId producer{};  // the longest kernel just before it
  WorkId user{};      // the first work that needs its buffer, if the addresses tell
  Ns room = 0;        // of kernels that were issued before that, and ran after the collective
  std::vector<HostCallId> waits{};    // by which other streams wait for it
  std::vector<HostCallId> markers{};  // the events around it in its stream, which are NCCL's own
  bool holds_own_stream = false;      // kernels follow it there
  Int round = 0;                      // how often its process has waited on the host before it
  Form form{};
};

class Survey {
 public:
  explicit Survey(const Model& model)
      : model_(model),
        program_(model.program),
        calibration_(model.calibration()),
        computing_(model.trace().contexts.size()) {
    if (std::ranges::none_of(model.trace().shapes, &Shape::communication)) return;
    for (const WorkId id : program_.work_by_start) {
      if (computes(id))
        computing_[context_of(id)].add(program_.work[id].start, program_.work[id].end);
    }
    collect();
    find_users();
    find_runs();
    for (Exposure& one : all) {
      if (one.form != Form::kSmall) one.form = form_of(one);
    }
  }

  const Exposure& of(WorkId id) const {
    return *std::ranges::lower_bound(all, id, {}, &Exposure::work);
  }

  std::vector<Exposure> all;                   // by work
  std::vector<std::vector<std::size_t>> runs;  // of small ones

 private:
  struct Lane {
    std::vector<WorkId> kernels;  // since its last collective
    Int round = 0;
  };

  bool computes(WorkId id) const { return program_.op(id).shape && !program_.communicates(id); }
  ContextId context_of(WorkId id) const {
    return model_.trace().streams[program_.op(id).stream].context;
  }

  void collect() {
    FlatMap<OpId, const Collective*> described;
    std::vector<const Collective*> by_op;
    for (const Collective& one : model_.trace().collectives) by_op.push_back(&one);
    std::ranges::stable_sort(by_op, {}, &Collective::op);
    for (const Collective* one : by_op) described.add(one->op, one);

    Table<ContextId, Lane> lanes(computing_.size());
    std::map<StreamId, std::size_t> last;  // where a stream's last work is a collective
    std::map<HostCallId, std::size_t> records;
    std::map<StreamId, std::vector<HostCallId>> markers;  // since a stream's last other work
    for (const HostCallId id : program_.calls.ids()) {
      const HostCall& call = program_.calls[id];
      if (call.context && call.stall == Reason::kSync) ++lanes[call.context].round;
      const auto before = last.find(call.stream);
      if (call.kind == CallKind::kEventRecord && before != last.end()) records[id] = before->second;
      if (const auto record = records.find(call.other);
          call.kind == CallKind::kStreamWait && record != records.end())
        all[record->second].waits.push_back(id);
      if (call.stream && is_marker(call.kind))
        (before != last.end() ? all[before->second].markers : markers[call.stream]).push_back(id);
      if (call.work_count == 0) continue;
      std::vector<HostCallId> leading = std::exchange(markers[call.stream], {});
      const WorkId work = call.first_work;
      if (before != last.end()) {
        all[before->second].holds_own_stream = !program_.communicates(work);
        last.erase(before);
      }
      Lane& lane = lanes[context_of(work)];
      if (computes(work)) lane.kernels.push_back(work);
      if (!call.label || program_.sole_op(call) == nullptr || !program_.communicates(work))
        continue;
      last[call.stream] = all.size();
      all.push_back(exposure_of(work, described.get(program_.work[work].op), lane));
      all.back().markers = std::move(leading);
      lane.kernels.clear();
    }
  }

  Exposure exposure_of(WorkId id, const Collective* described, const Lane& lane) const {
    const Work& work = program_.work[id];
    const Trace& trace = model_.trace();
    Exposure one{.work = id, .round = lane.round};
    one.kind = described != nullptr
                   ? described->kind
                   : collective_named(trace.names[trace.shapes[program_.op(id).shape].name]);
    one.bytes = described != nullptr ? described->bytes : 0;
    one.exposed = work.length() - computing_[context_of(id)].within(work.start, work.end);
    const Crowding& crowding = model_.crowding[id];
    if (crowding.reason == Reason::kGpuFull && crowding.by && computes(crowding.by))
      one.crowded = crowding.until(program_, id) - model_.observed.last[id].met;
    for (const WorkId kernel : lane.kernels | std::views::reverse | std::views::take(kProducers)) {
      if (!one.producer || model_.length_alone(kernel) > model_.length_alone(one.producer))
        one.producer = kernel;
    }
    return one;
  }

  void find_users() {
    for (const Hazard& hazard : program_.hazards) {
      const auto one = std::ranges::lower_bound(all, hazard.earlier, {}, &Exposure::work);
      if (one == all.end() || one->work != hazard.earlier || one->user || !hazard.binds() ||
          program_.communicates(hazard.later))
        continue;
      one->user = hazard.later;
      if (context_of(one->user) == context_of(one->work))
        one->room = computing_[context_of(one->work)].within(program_.work[one->work].end,
                                                             program_.work[one->user].start);
    }
  }

  // Those of one kernel that follow each other, with no result used and no sync in between.
  void find_runs() {
    using Key = std::pair<StreamId, NameId>;
    const auto key_of = [&](const Exposure& one) {
      const Operation& op = program_.op(one.work);
      return Key(op.stream, model_.trace().shapes[op.shape].name);
    };
    std::map<Key, std::vector<std::size_t>> open;
    const auto close = [&](std::vector<std::size_t> run) {
      std::vector<Ns> lengths;
      Ns whole = 0;
      Ns exposed = 0;
      for (const std::size_t i : run) {
        lengths.push_back(model_.length_alone(all[i].work));
        whole += program_.work[all[i].work].length();
        exposed += all[i].exposed;
      }
      if (std::ssize(run) < calibration_.fewest_fragments || 2 * exposed < whole ||
          (all[run[0]].bytes == 0 && median(lengths) > calibration_.small_collective))
        return;
      for (const std::size_t i : run) all[i].form = Form::kSmall;
      runs.push_back(std::move(run));
    };
    for (std::size_t i = 0; i < all.size(); ++i) {
      const Exposure& one = all[i];
      // An all-reduce of a library's own serves tensor parallelism, whose next kernel needs it.
      const bool merges = one.bytes <= calibration_.small_collective_bytes &&
                          one.kind != CollectiveKind::kUnknown && !is_point_to_point(one.kind) &&
                          model_.trace().names[key_of(one).second].starts_with("nccl");
      std::vector<std::size_t>& run = open[key_of(one)];
      if (!run.empty() && (!merges || all[run.back()].round != one.round ||
                           (all[run.back()].user && all[run.back()].user < one.work)))
        close(std::exchange(run, {}));
      if (merges) run.push_back(i);
    }
    for (auto& [key, run] : open) close(std::move(run));
  }

  Form form_of(const Exposure& one) const {
    const Ns length = program_.work[one.work].length();
    if (2 * one.exposed < length) return one.exposed > 0 ? Form::kBare : Form::kHidden;
    if (one.crowded > calibration_.release_delay && 2 * one.crowded > one.exposed)
      return Form::kNoRoom;
    // What a pipeline's stage waits for is the other stages' work.
    if (is_point_to_point(one.kind)) return Form::kHidden;
    const Ns alone = model_.length_alone(one.work);
    if ((one.holds_own_stream || !one.waits.empty()) && one.room * calibration_.chunks > alone)
      return Form::kEarlyWait;
    return one.producer && model_.length_alone(one.producer) * calibration_.chunks > alone
               ? Form::kTurns
               : Form::kBare;
  }

  const Model& model_;
  const Program& program_;
  const Calibration& calibration_;
  Table<ContextId, IntervalSet> computing_;
};

template <Form kForm>
std::vector<Suspect> find(const Model& model) {
  std::vector<Suspect> suspects;
  for (const Exposure& one : Survey(model).all) {
    if (one.form != kForm) continue;
    const HostCallId call = model.program.work[one.work].call;
    const Ns alone = model.length_alone(one.work);
    Edit edit = Edit::work_takes(alone / 2);
    if constexpr (kForm == Form::kNoRoom) {
      edit = Change::kHighPriority;
    } else if constexpr (kForm == Form::kEarlyWait) {
      // The replay puts the wait back in before the first use.
      edit = one.holds_own_stream ? Change::kCopyStream : Change::kNone;
      for (const HostCallId other : one.holds_own_stream ? one.markers : one.waits)
        suspects.push_back(
            {other, one.holds_own_stream ? Change::kCopyStream : Change::kRemoved, 0, call});
    } else if constexpr (kForm == Form::kTurns) {
      const Ns together = std::min(alone, model.length_alone(one.producer));
      edit = Edit::work_takes(alone - together + together / model.calibration().chunks);
    }
    suspects.push_back({call, edit, one.exposed});
  }
  std::ranges::sort(suspects, {}, &Suspect::call);
  return suspects;
}

// The edit of a call that is no longer made. A framework's time for it lies before the launch, and
// before the events that lead up to that.
Edit remove_dispatch(const Model& model, HostCallId launch, std::vector<Suspect>& suspects) {
  const auto& calls = model.program.calls;
  const auto is_dispatch = [&](HostCallId id) {
    return calls[id].gap <= dispatch_limit(model, calls[id]);
  };
  for (HostCallId id = calls[launch].previous; id && is_marker(calls[id].kind);
       id = calls[id].previous) {
    if (is_dispatch(id)) suspects.push_back({id, Change::kNoGap, 0, launch});
  }
  return is_dispatch(launch) ? Change::kRemoved | Change::kNoGap : Change::kRemoved;
}

std::vector<Suspect> find_small(const Model& model) {
  const Survey survey(model);
  std::vector<Suspect> suspects;
  for (const std::vector<std::size_t>& run : survey.runs) {
    Int bytes = 0;
    for (std::size_t i = 0; i < run.size(); ++i) {
      const Exposure& one = survey.all[run[i]];
      Edit edit = Change::kRemoved;
      if ((i + 1) % kBucket == 0 || i + 1 == run.size()) {
        edit =
            Edit::work_takes(model.length_alone(one.work) +
                             scaled(std::exchange(bytes, 0), 1 / model.calibration().network_rate));
      } else {
        bytes += one.bytes;
      }
      const HostCallId call = model.program.work[one.work].call;
      if (has(edit.changes, Change::kRemoved)) edit = remove_dispatch(model, call, suspects);
      suspects.push_back({call, edit, one.exposed});
    }
  }
  std::ranges::sort(suspects, {}, &Suspect::call);
  return suspects;
}

// Its headline and first evidence, to which each form adds.
struct Telling {
  explicit Telling(const Case& found)
      : model(found.model), worst(Survey(model).of(found.call().first_work)) {
    const bool alike = worst.kind != CollectiveKind::kUnknown &&
                       std::ranges::all_of(found.suspects, [&](const Suspect& one) {
                         return one.part_of || name(one.call) == name(found.worst);
                       });
    const std::string noun(alike ? spelling(worst.kind) : "collective");
    subject = count_text(found.calls, noun);
    advice.evidence.emplace_back(
        Remark{"{}{} at {} ran for {} with no compute beside it.",
               {work_fact(model, worst.work),
                worst.bytes > 0 ? ", of " + bytes_text(worst.bytes) + "," : "",
                moment_text(model.program.work[worst.work].start, worst.exposed),
                duration_text(worst.exposed)}});
  }
  NameId name(HostCallId call) const {
    return model.trace().shapes[model.program.op(model.program.calls[call].first_work).shape].name;
  }

  const Model& model;
  Exposure worst;
  std::string subject;
  Advice advice;
};

Advice advise_no_room(const Case& found) {
  Telling told(found);
  told.advice.headline = {"{} found no free SM, and ran only after the compute", {told.subject}};
  told.advice.evidence.emplace_back(
      Remark{"It had been ready for {}, while {} filled the GPU.",
             {duration_text(told.worst.crowded),
              work_fact(found.model, found.model.crowding[told.worst.work].by)}});
  told.advice.fix =
      fix_text(found, Remedy::kPrioritizeCollectives,
               "give NCCL a stream of the highest priority, from cudaStreamCreateWithPriority");
  told.advice.check =
      "the compute gives up some SMs; a grid that stays resident must be made smaller";
  return told.advice;
}

Advice advise_small(const Case& found) {
  Telling told(found);
  told.advice.headline = {"{} are small, and each pays the full latency", {told.subject}};
  told.advice.fix =
      fix_text(found, Remedy::kMergeCollectives,
               "put the buffers side by side and send them with one call, or issue a few "
               "dozen calls at a time between ncclGroupStart and ncclGroupEnd");
  told.advice.check = "nothing may use a result before the merged call has been made";
  told.advice.doubt = {"a recording cannot see every use of their results"};
  return told.advice;
}

Advice advise_early_wait(const Case& found) {
  Telling told(found);
  told.advice.headline = {"the compute waited too early for {}", {told.subject}};
  told.advice.evidence.emplace_back(
      Remark{"Its buffer is first needed by {}, after {} of other kernels.",
             {work_fact(found.model, told.worst.user), duration_text(told.worst.room)}});
  told.advice.fix =
      fix_text(found, Remedy::kWaitLater,
               "run NCCL on a stream of its own, between two events, and make the compute "
               "stream wait for the second only just before it needs the result");
  told.advice.check = "the kernels in between must not touch the buffer";
  told.advice.guards = {Guard::kEvent};
  return told.advice;
}

Advice advise_turns(const Case& found) {
  Telling told(found);
  told.advice.headline = {"{} took turns with the compute", {told.subject}};
  const Ns producing = found.model.program.work[told.worst.producer].length();
  told.advice.evidence.emplace_back(
      Remark{"It began only after all {} of {}.",
             {duration_text(producing), work_fact(found.model, told.worst.producer)}});
  if (told.worst.user) {
    told.advice.evidence.emplace_back(
        Remark{"Its buffer is needed at once, by {}.", {work_fact(found.model, told.worst.user)}});
  }
  told.advice.fix =
      fix_text(found, Remedy::kSplitCollective,
               "compute the result in about four chunks. After each, record an event, and "
               "send that chunk on NCCL's stream while the next is computed. Wait for the last "
               "before you use the result");
  told.advice.check =
      "the price takes that kernel to write what is sent, and to be as fast in chunks";
  return told.advice;
}

Advice advise_bare(const Case& found) {
  Telling told(found);
  told.advice.headline = {"{} ran for {} with no compute that could hide it",
                          {told.subject, duration_text(found.cost)}};
  told.advice.fix =
      fix_text(found, Remedy::kSendLess,
               "send fewer bytes, as with a 16-bit type, or send less often; check with "
               "NCCL_DEBUG=INFO that it uses the fastest link");
  told.advice.check =
      "the price is for half the bytes; a narrower type changes the results a little";
  told.advice.upper_bound = true;
  return told.advice;
}

constexpr Cause form(std::vector<Suspect> (*find)(const Model&), Advice (*advise)(const Case&),
                     bool removes_order, const Cause* next) {
  return {.name = kExposedCommunicationName,
          .grouping = Grouping::kWhole,
          .recurrence = Recurrence::kInLoopsIfAny,
          .find = find,
          .advise = advise,
          .once = Once::kFixed,
          .is_rewrite = next == nullptr,
          .removes_order = removes_order,
          .other_form = next};
}

constexpr Cause kBare = form(find<Form::kBare>, advise_bare, false, nullptr);
constexpr Cause kTurns = form(find<Form::kTurns>, advise_turns, false, &kBare);
constexpr Cause kEarlyWait = form(find<Form::kEarlyWait>, advise_early_wait, true, &kTurns);
constexpr Cause kSmall = form(find_small, advise_small, true, &kEarlyWait);

}  // namespace

extern const Cause kExposedCommunication =
    form(find<Form::kNoRoom>, advise_no_room, false, &kSmall);

}  // namespace streamcheck

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

// Most event waits are needed: a kernel waits for its upload, branches fork and join. What is
// suspect is a kernel that waits for another stream's kernel while neither stream does anything
// else, since that uses two streams as one.
class Turns {
 public:
  explicit Turns(const Model& model) : model_(model), busy_(model.trace().streams.size()) {
    for (const WorkId id : model.program.work_by_start) {
      busy_[model.program.op(id).stream].add(model.program.work[id].start,
                                             model.program.work[id].end);
    }
  }

  bool taken_by(WorkId awaited, WorkId waiter) const {
    return is_computation(awaited) && is_computation(waiter) && ran_without(awaited, waiter) &&
           ran_without(waiter, awaited);
  }

 private:
  bool is_computation(WorkId id) const {
    const Operation& op = model_.program.op(id);
    return op.kind == OpKind::kKernel && !model_.trace().shapes[op.shape].communication;
  }

  bool ran_without(WorkId id, WorkId stream_of) const {
    const Work& work = model_.program.work[id];
    return busy_[model_.program.op(stream_of).stream].within(work.start, work.end) *
               model_.calibration().negligible_overlap <=
           work.length();
  }

  const Model& model_;
  Table<StreamId, IntervalSet> busy_;
};

// An event's record, and the work of its stream that it follows.
struct Record {
  WorkId last;
  // The kernel before that, unless the stream has waited or recorded an event since.
  WorkId earlier;
};

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  if (!program.has_call(CallKind::kStreamWait)) return {};
  const Turns turns(model);
  std::vector<Suspect> waits;
  std::vector<Suspect> late_records;
  Table<StreamId, Record> latest(model.trace().streams.size());
  Table<StreamId, bool> ordered(model.trace().streams.size());  // since its last work
  Table<StreamId, std::vector<HostCallId>> open_waits(model.trace().streams.size());
  FlatMap<HostCallId, Record> records;
  std::set<std::pair<StreamId, StreamId>> late_pairs;
  std::map<std::pair<StreamId, StreamId>, WorkId> last_awaited;  // by the waiter, of the other
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    if (!call.stream) continue;
    if (call.kind == CallKind::kEventRecord && latest[call.stream].last)
      records.add(id, latest[call.stream]);
    if (call.kind == CallKind::kStreamWait && records.get(call.other).last)
      open_waits[call.stream].push_back(id);
    if (is_marker(call.kind)) ordered[call.stream] = true;
    if (call.work_count == 0) continue;
    for (const HostCallId wait : open_waits[call.stream]) {
      const HostCallId record = program.calls[wait].other;
      const auto [awaited, earlier] = records.get(record);
      const StreamId other = program.calls[record].stream;
      last_awaited[{call.stream, other}] = awaited;
      // Where both streams go on after an event, its wait forks two branches, and the wait back
      // joins them. If they did not overlap, it was for another reason.
      const WorkId fork = last_awaited[{other, call.stream}];
      const bool branches =
          latest[other].last != awaited || (fork && fork != latest[call.stream].last);
      if (branches || !turns.taken_by(awaited, call.first_work)) continue;
      const Ns cost = std::max<Ns>(0, program.work[awaited].end - call.start);
      if (!earlier || program.op(earlier).kind != OpKind::kKernel) {
        waits.push_back({wait, Change::kRemoved, cost});
        if (model.data.known) waits.push_back({id, Change::kSecondBuffer, 0, wait});
        continue;
      }
      late_records.push_back({record, Change::kNone, cost});
      late_records.push_back({wait, Edit::wait_only_for(program.work[earlier].call), 0, record});
      late_pairs.emplace(call.stream, other);
    }
    open_waits[call.stream].clear();
    latest[call.stream] = {WorkId(call.first_work.value + call.work_count - 1),
                           ordered[call.stream] ? WorkId() : latest[call.stream].last};
    ordered[call.stream] = false;
  }
  // The wait in the other direction hands the buffer back, and stays.
  std::ranges::copy_if(waits, std::back_inserter(late_records), [&](const Suspect& suspect) {
    const HostCall& wait = program.calls[suspect.shown()];
    return !late_pairs.contains({program.calls[wait.other].stream, wait.stream});
  });
  std::ranges::sort(late_records, {}, &Suspect::call);
  return late_records;
}

Advice advise_recording_earlier(const Case& found) {
  const Model& model = found.model;
  const Suspect& wait = *std::ranges::find(found.suspects, found.worst, &Suspect::part_of);
  const HostCall& producer = model.program.calls[wait.edit.target];
  const WorkId after = model.observed.calls.get(found.worst).work;
  const StreamFact waiter = stream_fact(model.trace(), model.program.calls[wait.call].stream);
  const WorkFact needed = work_fact(model, producer.first_work);
  return {.headline = {"{} only after more work, and made streams take turns",
                       {count_text(found.calls, "event was recorded", "events were recorded")}},
          .evidence = {after ? Remark{"{} waits for this event, and so for {} as well as {}.",
                                      {waiter, work_fact(model, after), needed}}
                             : Remark{"{} waits for this event, and so for more than {}.",
                                      {waiter, needed}}},
          .fix = "record the event right after the kernel whose result the other stream needs",
          .check =
              "the price takes the last kernel before the record to be unrelated: if the other "
              "stream needs it too, leave the event where it is"};
}

Advice advise(const Case& found) {
  if (found.call().kind == CallKind::kEventRecord) return advise_recording_earlier(found);
  const WorkId held = most_delayed(found, Reason::kEventWait);
  return {
      .headline = {"{} made streams take turns", {count_text(found.calls, "event wait")}},
      .evidence = {held ? Fact(held_work(found.model, held))
                        : Remark{"{} ties {} to another stream's last kernel, and the two never "
                                 "run together.",
                                 {call_fact(found.model, found.worst),
                                  stream_fact(found.model.trace(), found.call().stream)}}},
      .fix = found.assessment->safety == Safety::kNoConflictSeen ? "drop the wait"
             : found.assessment->safety == Safety::kNeeded
                 ? "wait only for the work whose data is needed"
                 : "wait only for the work whose data is needed; a second buffer lets one stream "
                   "run a step ahead",
      .check =
          "if each kernel does need the one before, this is one chain, and no use of streams will "
          "shorten it"};
}

std::string_view lacks(const Model& model) {
  const bool unknown = std::ranges::any_of(model.program.calls,
                                           [](const HostCall& call) { return call.unknown_event; });
  return unknown ? "the trace does not say which event a wait was for" : "";
}

}  // namespace

extern const Cause kEventWait{.name = "event-wait",
                              .grouping = Grouping::kByLine,
                              .recurrence = Recurrence::kIfRepeated,
                              .find = find,
                              .advise = advise,
                              .lacks = lacks,
                              .removes_order = true};

}  // namespace streamcheck

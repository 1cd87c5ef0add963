#include <algorithm>
#include <map>

#include "analyzer/causes/patterns.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

// What a thread that has a lock is doing.
class Holders {
 public:
  explicit Holders(const Model& model) : model_(model), calls_(model.trace().threads.size()) {
    for (const HostCallId id : model.program.calls.ids()) {
      if (model.program.calls[id].label) calls_[model.program.calls[id].thread].push_back(id);
    }
  }

  struct Hold {
    SiteId line;
    HostCallId call;  // if it was waiting for the GPU
  };
  // In the middle of another thread's wait for it.
  Hold during(const Sample& wait, Stretch stretch) const {
    const Program& program = model_.program;
    const Ns time = (std::max(wait.start, stretch.from) + std::min(wait.end, stretch.to)) / 2;
    const auto call = std::ranges::lower_bound(
        calls_[wait.holder], time, {}, [&](HostCallId id) { return program.calls[id].end; });
    if (call != calls_[wait.holder].end() && program.calls[*call].start <= time) {
      const HostCall& in = program.calls[*call];
      return {program.label(in).site, in.blocked() > 0 ? *call : HostCallId()};
    }
    for (const Sample& own :
         program.samples_in(wait.holder, time - 2 * kMillisecond, time + 1) | std::views::reverse) {
      if (const SiteId line = line_of(model_.trace().profile, own)) return {line, {}};
    }
    return {};
  }

 private:
  const Model& model_;
  Table<ThreadId, std::vector<HostCallId>> calls_;
};

// A thread that got the lock when another's call ended is taken to have waited for that call. It no
// longer would; but a backward pass and the thread that asked for it still do.
bool may_go_first(const Program& program, HostCallId id) {
  const HostCall& call = program.calls[id];
  const auto backward = [&](HostCallId one) {
    const ThreadId thread = program.calls[one].thread;
    return thread && program.trace->threads[thread].backward;
  };
  return call.handed_off && call.previous && !backward(id) &&
         std::ranges::none_of(program.handed_off_by(id), backward);
}

Stretch silence_of(const Program& program, HostCallId id) {
  Stretch gap = gap_of(program, id);
  if (may_go_first(program, id)) gap.from = program.calls[program.calls[id].previous].end;
  return gap;
}

struct Waits {
  Ns all = 0;
  Ns locked = 0;
  std::map<SiteId, Ns> lines;  // of the holders
};

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  if (std::ranges::none_of(program.samples | std::views::join,
                           [](const Sample& sample) { return static_cast<bool>(sample.holder); }))
    return {};
  const Holders holders(model);
  const Table<ThreadId, HostCallId> last_issue = last_issues(program);
  const auto add = [&](HostCallId id, Waits& waits) {
    const HostCall& call = program.calls[id];
    const Stretch silence = silence_of(program, id);
    for_each_glimpse(model, call, call.thread, silence, [&](const Glimpse& seen) {
      waits.all += seen.weight;
      if (!seen.sample.holder) return;
      waits.locked += seen.weight;
      waits.lines[holders.during(seen.sample, silence).line] += seen.weight;
    });
  };
  std::vector<HostCallId> silent;
  Table<LabelId, Waits> by_label(program.labels.size());
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    if (!call.label || !last_issue[call.thread] || id > last_issue[call.thread]) continue;
    if (const Stretch silence = silence_of(program, id);
        silence.to - silence.from > dispatch_limit(model, call))
      add(silent.emplace_back(id), by_label[call.label]);
  }
  std::vector<Suspect> suspects;
  for (const HostCallId id : silent) {
    const Waits& usual = by_label[program.calls[id].label];
    const Stretch silence = silence_of(program, id);
    Waits own;
    if (silence.to - silence.from >= model.calibration().sampled_stretch) add(id, own);
    const double fraction =
        own.all > 0 ? share(own.locked, own.all) : share(usual.locked, usual.all);
    if (fraction < model.calibration().sampled_share) continue;
    const Ns time = scaled(silence.to - silence.from, fraction);
    suspects.push_back(
        {id,
         Edit::saves(time, may_go_first(program, id) ? Change::kNoHandoff : Change::kNone),
         time,
         {},
         std::ranges::max_element(usual.lines, {}, [](const auto& one) {
           return one.second;
         })->first});
  }
  return suspects;
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  const Trace& trace = model.trace();
  const Holders holders(model);
  Activity waiting(model);
  Ns over_gpu_waits = 0;
  struct Example {
    Ns weight = -1;
    const Sample* sample = nullptr;
    ThreadId thread{};
    Holders::Hold hold{};
  } longest;
  for (const Suspect& suspect : found.suspects) {
    const HostCall& call = model.program.calls[suspect.call];
    const Stretch silence = silence_of(model.program, suspect.call);
    for_each_glimpse(model, call, call.thread, silence, [&](const Glimpse& seen) {
      if (!seen.sample.holder) return;
      const Holders::Hold hold = holders.during(seen.sample, silence);
      waiting.add(seen.sample.frame, seen.sample.state, model.program.label(call).site,
                  seen.weight);
      if (hold.call) over_gpu_waits += seen.weight;
      const Ns weight = hold.line == found.suspect().site ? seen.weight : 0;
      if (weight > longest.weight) longest = {weight, &seen.sample, call.thread, hold};
    });
  }
  const bool gil = 2 * waiting.time_in([](HostState state) { return state == HostState::kGil; }) >
                   waiting.total();
  const bool over_wait = 2 * over_gpu_waits > waiting.total();
  const std::string lock = gil ? "the GIL" : "a lock";
  const auto at = [&](SiteId site) { return site ? " at " + line_name(trace.sites[site]) : ""; };
  const auto name_of = [&](ThreadId id) {
    const Thread& thread = trace.threads[id];
    return fmt::format("thread {}{}", thread.number,
                       thread.name.empty() ? "" : " (" + thread.name + ")");
  };
  Advice advice{.headline = {"threads waited {} for {} that was held{} while its holder {}",
                             {duration_text(found.cost), lock, at(found.suspect().site),
                              over_wait ? "waited for the GPU" : "did other work"}},
                .host = waiting.shares(),
                .check = "the lock may be what keeps the threads off each other's buffers",
                .upper_bound = !over_wait};
  if (gil)
    advice.headline.pattern = "threads waited {} for {}, which was held{} while its holder {}";
  if (longest.sample != nullptr) {
    advice.evidence.emplace_back(
        Remark{"The holder was {}{}, and {} waited{}.",
               {name_of(longest.sample->holder), at(longest.hold.line), name_of(longest.thread),
                at(line_of(trace.profile, *longest.sample))}});
    if (longest.hold.call) advice.evidence.emplace_back(held_thread(model, longest.hold.call));
  }
  if (gil) {
    advice.fix = over_wait ? "release the GIL around that wait: py::gil_scoped_release, "
                             "Py_BEGIN_ALLOW_THREADS or `with nogil`"
                           : "move that thread's Python work to another process, or into code that "
                             "releases the GIL";
    advice.check = "what runs without the GIL must touch no Python object";
  } else {
    advice.fix =
        over_wait ? "hold the lock only while issuing the work, and wait for the stream after "
                    "releasing it"
                  : "hold the lock only while the shared data is used, or give each thread its own";
    advice.caveat = "what the lock guards on the host must still be guarded";
  }
  return advice;
}

}  // namespace

extern const Cause kHostLock{.name = "host-lock",
                             .grouping = Grouping::kWhole,
                             .recurrence = Recurrence::kIfRepeated,
                             .find = find,
                             .advise = advise,
                             .once = Once::kStartUp,
                             .small_part_of = "short-kernels",
                             .removes_order = true};

}  // namespace streamcheck

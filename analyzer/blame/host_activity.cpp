#include "analyzer/blame/host_activity.h"

#include <array>

#include "base/statistics.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostShares = 6;
// Bounds the memory for deep recursion.
constexpr std::size_t kLongestPath = 48;

void visit_samples(const Model& model, const HostCall& call, ThreadId thread, Stretch stretch,
                   const std::function<void(const Glimpse&)>& visit) {
  for (const Sample& sample : model.program.samples_in(thread, stretch.from, stretch.to)) {
    const Ns from = std::max(sample.start, stretch.from);
    const Ns to = std::min(sample.end, stretch.to);
    const Ns moment = sample.start >= stretch.from ? sample.weight : 0;
    if (moment + to - from == 0) continue;
    visit({sample, moment + to - from,
           moment * idle_time(model, call, from, from + 1) + idle_time(model, call, from, to)});
  }
}

// Whether a reader learns anything from the name: decorators and a library's insides are noise.
bool is_telling(const Place& place, const Place* caller) {
  const std::string_view name = place.code.function;
  const std::string_view last = name.substr(name.rfind('.') + 1);
  if (place.owner == Owner::kUser) return !last.empty() && !last.starts_with('<');
  // Of the standard libraries, what the program itself called. Python's frames say that better.
  if (place.owner == Owner::kSystem && caller != nullptr && !place.code.file.starts_with('<') &&
      (caller->owner < Owner::kInstalled || caller->python != place.python))
    return false;
  if (!place.python) {
    const auto is_glue = [](std::string_view function) {
      return function.starts_with("pybind11::") || function.starts_with("__pyx_");
    };
    const bool entered = caller == nullptr || caller->python ||
                         (caller->module != place.module &&
                          (place.library == nullptr || caller->library != place.library));
    return entered && !is_glue(name) && (!name.empty() || place.owner == Owner::kInstalled);
  }
  constexpr auto kWrappers = std::to_array<std::string_view>(
      {"", "wrapper", "wrapped", "inner", "decorate_context", "fn"});
  const bool is_private = last.starts_with('_') && !(last.ends_with("__") && last != name);
  return !is_private && !last.starts_with('<') && std::ranges::count(kWrappers, last) == 0;
}

}  // namespace

Ns idle_time(const Model& model, const HostCall& call, Ns from, Ns to) {
  const DeviceId device = call.context ? model.trace().contexts[call.context].device : DeviceId();
  return device ? to - from - model.busy[device].within(from, to) : 0;
}

void for_each_glimpse(const Model& model, const HostCall& call, ThreadId thread, Stretch stretch,
                      const std::function<void(const Glimpse&)>& visit) {
  const ThreadId served = model.trace().threads[thread].serves;
  if (!served) return visit_samples(model, call, thread, stretch, visit);
  Ns awake = 0;
  visit_samples(model, call, thread, stretch, [&](const Glimpse& own) {
    if (own.sample.state == HostState::kLock || own.sample.state == HostState::kBlocked) return;
    awake += own.weight;
    visit(own);
  });
  const double asleep = 1 - std::min(1.0, share(awake, stretch.to - stretch.from));
  visit_samples(model, call, served, stretch, [&](const Glimpse& other) {
    // That one waits for this one, and says nothing.
    const FrameId frame = other.sample.frame;
    const bool mutual = frame && model.trace().profile.frames[frame].chore == Chore::kBackward &&
                        other.sample.state != HostState::kRunning;
    if (!mutual && asleep > 0)
      visit({other.sample, scaled(other.weight, asleep), scaled(other.idle, asleep)});
  });
}

Chore chore_of(const Profile& profile, const Sample& sample) {
  if (sample.state == HostState::kGc) return Chore::kGc;
  if (sample.state == HostState::kNoCore) return Chore::kNoCore;
  if (sample.holder) return Chore::kLock;
  const Chore marked = sample.frame ? profile.frames[sample.frame].chore : Chore::kOther;
  if (marked != Chore::kOther && marked != Chore::kBackward) return marked;
  if (sample.state == HostState::kIo) return Chore::kFileIo;
  return sample.state == HostState::kAsleep ? Chore::kSleep : Chore::kOther;
}

SiteId line_of(const Profile& profile, const Sample& sample) {
  const FrameId line = sample.frame ? profile.frames[sample.frame].line : FrameId();
  return line ? profile.places[profile.frames[line].place].site : SiteId();
}

void Activity::add(FrameId frame, HostState state, SiteId otherwise, Ns time) {
  if (time <= 0) return;
  const bool has_line = frame && model_.trace().profile.frames[frame].line;
  times_[{frame, state, has_line ? SiteId() : otherwise, {}}] += time;
  total_ += time;
}

void Activity::add_idle(HostCallId id) {
  const Program& program = model_.program;
  const HostCall& call = program.calls[id];
  if (!call.label) return;
  const SiteId site = program.label(call).site;
  const Stretch gap = gap_of(program, id);
  const bool sampled = !program.samples[call.thread].empty();
  // The recorder leaves out the samples of a long call.
  const bool samples_call = sampled && call.end - call.start < kMillisecond;
  if (sampled) {
    for_each_glimpse(model_, call, call.thread, gap, [&](const Glimpse& seen) {
      add(seen.sample.frame, seen.sample.state, site, seen.idle);
    });
  } else {
    add({}, HostState::kUnknown, site, idle_time(model_, call, gap.from, gap.to));
  }
  if (samples_call) {
    visit_samples(model_, call, call.thread, {call.start, call.end}, [&](const Glimpse& seen) {
      add(seen.sample.frame, HostState::kCuda, site, seen.idle);
    });
  } else if (const Ns idle = idle_time(model_, call, call.start, call.end); idle > 0) {
    times_[{{}, HostState::kCuda, site, first_calls_.try_emplace(call.label, id).first->second}] +=
        idle;
    total_ += idle;
  }
}

Ns Activity::time_in(const std::function<bool(HostState)>& wanted) const {
  Ns time = 0;
  for (const auto& [key, own] : times_) time += wanted(std::get<HostState>(key)) ? own : 0;
  return time;
}

struct Activity::Step {
  std::string_view function{};
  std::string_view file{};
  std::string_view module{};
  Int line = 0;
  bool is_line = false;  // the user's, with which a path begins
  FrameId frame{};

  // A line stands for itself, and any other step for its whole function.
  auto identity() const { return std::tuple(function, file, module, is_line ? line : 0); }
};

// The user's line, and the functions below it that are worth naming.
std::vector<Activity::Step> Activity::path_of(const Key& key) const {
  const Trace& trace = model_.trace();
  const Profile& profile = trace.profile;
  auto [frame, state, site, call] = key;
  const FrameId line = frame ? profile.frames[frame].line : FrameId();
  const Place* caller = line ? &profile.places[profile.frames[line].place] : nullptr;
  if (line) site = caller->site;
  std::vector<FrameId> below;
  for (; frame != line; frame = profile.frames[frame].caller) below.push_back(frame);
  std::vector<Step> path;
  if (site) {
    const Site& own = trace.sites[site];
    path.push_back({own.function, own.file, own.module, own.line, /*is_line=*/true});
  }
  for (const FrameId id : below | std::views::reverse) {
    const Place& place = profile.places[profile.frames[id].place];
    if (!is_telling(place, std::exchange(caller, &place))) continue;
    Step& step = path.emplace_back(
        Step{.function = place.code.function, .module = place.module, .frame = id});
    if (place.python ? !place.code.file.starts_with('<') : place.owner != Owner::kSystem)
      std::tie(step.file, step.line) = std::tie(place.code.file, place.code.line);
    if (path.size() == kLongestPath) break;
  }
  if (call) path.push_back({.function = call_name(model_, call)});
  if (path.empty()) path.push_back({.is_line = true});
  return path;
}

HostShare Activity::share_of(const Step& step) const {
  const Profile& profile = model_.trace().profile;
  HostShare one{{std::string(step.function), std::string(step.file), step.line},
                std::string(step.module)};
  if (!step.is_line && !step.frame) one.stack.emplace_back(step.function);
  for (FrameId id = step.frame; id && id != profile.frames[id].line;
       id = profile.frames[id].caller) {
    const Place& place = profile.places[profile.frames[id].place];
    one.stack.push_back(place.code.function.empty() ? place.module : place.code.function);
  }
  std::ranges::reverse(one.stack);
  return one;
}

// Down from the line for as long as one callee has nearly all of the time. Each path counts for the
// function at which it leaves that trunk.
std::vector<HostShare> Activity::shares() const {
  struct Branch {
    std::vector<Step> path;
    HostState state;
    Ns time;
    std::size_t depth = 0;
  };
  std::vector<Branch> branches;
  branches.reserve(times_.size());
  for (const auto& [key, time] : times_)
    branches.push_back({path_of(key), std::get<HostState>(key), time});
  using Identity = decltype(Step().identity());
  for (std::size_t depth = 0;; ++depth) {
    std::map<Identity, Ns> times;
    for (const Branch& branch : branches) {
      if (branch.depth == depth) times[branch.path[depth].identity()] += branch.time;
    }
    const auto most =
        std::ranges::max_element(times, {}, [](const auto& one) { return one.second; });
    if (most == times.end() || share(most->second, total_) < model_.calibration().enclosing_share)
      break;
    for (Branch& branch : branches) {
      if (branch.depth == depth && depth + 1 < branch.path.size() &&
          branch.path[depth].identity() == most->first)
        ++branch.depth;
    }
  }

  struct Part {
    Ns time = 0;
    const Branch* largest = nullptr;
    std::map<HostState, Ns> states;
  };
  std::map<Identity, Part> parts;
  for (const Branch& branch : branches) {
    Part& part = parts[branch.path[branch.depth].identity()];
    part.time += branch.time;
    part.states[branch.state] += branch.time;
    if (part.largest == nullptr || branch.time > part.largest->time) part.largest = &branch;
  }
  std::vector<const Part*> largest;
  largest.reserve(parts.size());
  for (const auto& [unused, part] : parts) largest.push_back(&part);
  std::ranges::stable_sort(largest, std::greater(), &Part::time);
  std::vector<HostShare> shares;
  for (const Part* part : largest | std::views::take(kMostShares)) {
    HostShare& one = shares.emplace_back(share_of(part->largest->path[part->largest->depth]));
    one.share = share(part->time, total_);
    one.state = std::ranges::max_element(part->states, {}, [](const auto& state) {
                  return state.second;
                })->first;
  }
  return shares;
}

std::string_view Activity::own_words(Remedy remedy) const {
  const Profile& profile = model_.trace().profile;
  for (const auto& [key, time] : times_) {
    for (FrameId id = std::get<FrameId>(key); id; id = profile.frames[id].caller) {
      const Library* library = profile.places[profile.frames[id].place].library;
      if (library == nullptr) continue;
      if (const auto own = library->fixes.find({remedy, Idiom::kNone}); own != library->fixes.end())
        return own->second;
    }
  }
  return {};
}

}  // namespace streamcheck

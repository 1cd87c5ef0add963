#include "trace/builder/site_rows.h"

#include <algorithm>
#include <filesystem>
#include <optional>

namespace streamcheck {
namespace {

// A function that calls CUDA on more lines has a job of its own.
constexpr std::size_t kWrapperLines = 2;
// A line with less than 1/N of a stack's calls was sampled just before or after them.
constexpr Int kStrayVotes = 10;
// Deeper than any that is recorded. It bounds each walk in a damaged file.
constexpr int kDeepestStack = 1024;

// Samples have a method's class in its name, and the stacks of calls do not.
std::pair<std::string, std::string> function_of(const Site& site) {
  return {site.file.empty() ? site.module : site.file,
          site.python ? site.function.substr(site.function.rfind('.') + 1) : site.function};
}

bool is_header(const std::string& file) {
  const std::string kind = std::filesystem::path(file).extension();
  return kind == ".h" || kind == ".hh" || kind == ".hpp" || kind == ".cuh" || kind == ".inl";
}

void keep_callers_of_wrappers(Table<StackId, std::optional<Site>>& sites) {
  struct Uses {
    std::set<Int> lines;
    std::set<SourceLine> callers;
  };
  std::map<std::pair<std::string, std::string>, Uses> functions;
  for (const std::optional<Site>& site : sites) {
    if (!site) continue;
    Uses& uses = functions[{site->file, site->function}];
    uses.lines.insert(site->line);
    uses.callers.insert(site->caller);
  }
  for (std::optional<Site>& site : sites) {
    if (!site) continue;
    const Uses& uses = functions.at({site->file, site->function});
    const bool wraps =
        uses.lines.size() <= kWrapperLines &&
        (uses.callers.size() > 1 || functions.contains({site->caller.file, site->caller.function}));
    if (site->file.empty() || !(wraps || is_header(site->file))) site->caller = {};
  }
}

// Null unless it was seen within its sample's weight of that time.
const Sample* sample_at(const std::vector<Sample>& samples, Ns time) {
  const auto next = std::ranges::lower_bound(samples, time, {}, &Sample::end);
  if (next != samples.end() && next->start - next->weight <= time) return &*next;
  return nullptr;
}

}  // namespace

void SiteRows::add(const SampleRow& row, ThreadId thread, ThreadId holder) {
  samples_.push_back({.sample = {.start = row.start,
                                 .end = row.start + row.duration,
                                 .weight = std::clamp<Ns>(row.weight, 0, kSecond),
                                 .holder = holder,
                                 .state = row.state},
                      .thread = thread,
                      .process = row.process,
                      .frame = row.frame,
                      .child = row.child != 0});
}

SiteId SiteRows::intern(Trace& trace, const Site& site) {
  SiteId& id = sites_[site];
  if (!id) id = trace.sites.add(site);
  return id;
}

void SiteRows::add_sites(Trace& trace, const std::map<Key, StackId>& used,
                         const KernelNames& kernels) {
  Table<StackId, std::optional<Site>> sites(used.size());
  std::vector<StackId> in_order;
  std::set<std::tuple<std::string_view, std::string_view, std::string_view>> seen;
  for (const Key& key : stacks_.stacks()) {
    const auto id = used.find(key);
    if (id == used.end()) continue;
    const std::vector<Frame> frames = stacks_.frames(key);
    std::optional<Site>& site = sites[in_order.emplace_back(id->second)] =
        find_site(frames, kernels);
    for (const Frame& frame : frames) {
      if (!samples_.empty() && seen.emplace(frame.module, frame.file, frame.function).second)
        using_gpu_.insert(function_of(site_at(frame)));
    }
    if (const auto forward = forward_.find(key); site && forward != forward_.end()) {
      site->backward = true;
      if (const auto other = find_site(stacks_.frames(forward->second), kernels))
        site->forward = {other->function, other->file, other->line};
    }
  }
  keep_callers_of_wrappers(sites);
  trace.stack_sites = Table<StackId, SiteId>(used.size());
  for (const StackId id : in_order) {
    if (sites[id]) trace.stack_sites[id] = intern(trace, *sites[id]);
  }
  if (!stacks_.has_module(kInterveneLibrary)) return;
  for (const Key& key : stacks_.stacks()) {
    const auto id = used.find(key);
    if (id == used.end() || !sites[id->second]) continue;
    Anchor anchor =
        find_anchor(stacks_.frames(key), kernels, !sites[id->second]->caller.file.empty());
    if (!anchor.file.empty()) trace.anchors[id->second] = std::move(anchor);
  }
}

PlaceId SiteRows::place_of(Trace& trace, const Frame& frame) {
  PlaceId& id = places_[{frame.module, frame.file, frame.function, frame.line}];
  if (id) return id;
  const Site site = site_at(frame);
  const Owner owner = owner_of(frame);
  int claim = owner == Owner::kUser ? 3 : 0;
  if (owner == Owner::kInstalled && frame.python) claim = 1;
  if (claim > 0 && using_gpu_.contains(function_of(site))) ++claim;
  facts_.add({chore_of(frame), claim});
  return id = trace.profile.places.add({.code = {site.function, site.file, site.line},
                                        .module = site.module,
                                        .owner = owner,
                                        .library = known_library(frame),
                                        .python = frame.python,
                                        .site = claim > 0 ? intern(trace, site) : SiteId()});
}

FrameId SiteRows::add_frame(Trace& trace, FrameId caller, const Frame& frame) {
  Table<FrameId, SampledFrame>& frames = trace.profile.frames;
  const PlaceId place = place_of(trace, frame);
  FrameId& id = frames_[{caller, place}];
  if (id) return id;
  id = FrameId(frames.size());
  SampledFrame made = caller ? frames[caller] : SampledFrame();
  made.caller = caller;
  made.place = place;
  if (facts_[place].claim >= (made.line ? facts_[frames[made.line].place].claim : 1))
    made.line = id;
  // A loader runs the user's code to load. Any other library that calls back is only around it.
  if (trace.profile.places[place].owner == Owner::kUser && !is_loader(made.chore))
    made.chore = Chore::kOther;
  made.chore = std::min(made.chore, facts_[place].chore);
  return frames.add(made);
}

void SiteRows::add_profile(Trace& trace, const Topology::FinalIds& ids) {
  std::map<Key, FrameId> frames;
  const auto frame_of = [&](Int process, MaybeInt frame) {
    const auto found = frame ? frames.find({process, *frame}) : frames.end();
    return found != frames.end() ? found->second : FrameId();
  };
  Table<FrameId, int> depths;
  for (const auto& [key, row] : stacks_.sample_frames()) {
    FrameId id = frame_of(row.process, row.caller);
    for (std::vector<Frame> inlined = stacks_.frames(row); !inlined.empty(); inlined.pop_back()) {
      const int depth = id ? depths[id] + 1 : 0;
      if (depth < kDeepestStack) id = add_frame(trace, id, inlined.back());
      if (id.value == depths.size()) depths.add(depth);
    }
    frames[key] = id;
  }
  trace.profile.samples = Table<ThreadId, std::vector<Sample>>(trace.threads.size());
  for (Seen& seen : samples_) {
    seen.sample.frame = frame_of(seen.process, seen.frame);
    if (seen.sample.holder) seen.sample.holder = ids.threads[seen.sample.holder];
    trace.threads[ids.threads[seen.thread]].child |= seen.child;
    trace.profile.samples[ids.threads[seen.thread]].push_back(seen.sample);
  }
  if (samples_.empty()) add_marked_ranges(trace);
  samples_ = {};
  for (std::vector<Sample>& samples : trace.profile.samples) {
    std::ranges::sort(samples, {}, [](const Sample& one) {
      return std::tuple(one.start, one.end, one.frame, one.state, one.weight, one.holder);
    });
    for (std::size_t i = 1; i < samples.size(); ++i)
      samples[i - 1].end = std::min(samples[i - 1].end, samples[i].start);
  }
}

// Without samples, a range that a library names is all that says what a thread did.
void SiteRows::add_marked_ranges(Trace& trace) {
  Table<NameId, bool> marks;
  for (const std::string& name : trace.names) marks.add(chore_of("", name) != Chore::kOther);
  for (const Range& range : trace.ranges) {
    std::vector<Sample>& samples = trace.profile.samples[range.thread];
    if (!marks[range.name] || (!samples.empty() && range.end <= samples.back().end)) continue;
    const Frame frame{.function = trace.names[range.name], .file = "<range>", .python = true};
    samples.push_back(
        {.start = range.start, .end = range.end, .frame = add_frame(trace, {}, frame)});
  }
}

void SiteRows::lend_lines(Trace& trace) {
  const Profile& profile = trace.profile;
  const auto line_of = [&](const Sample& sample) {
    const FrameId line = sample.frame ? profile.frames[sample.frame].line : FrameId();
    return line ? profile.places[profile.frames[line].place].site : SiteId();
  };
  const auto lacks_line = [&](const Call& call) {
    const SiteId site = trace.site_of(call);
    return site && trace.sites[site].framework != nullptr && trace.sites[site].file.empty();
  };
  Table<ProcessId, std::vector<ThreadId>> users(trace.processes.size());
  for (const ThreadId id : trace.threads.ids()) {
    if (!trace.threads[id].child &&
        std::ranges::any_of(profile.samples[id],
                            [&](const Sample& one) { return static_cast<bool>(line_of(one)); }))
      users[trace.threads[id].process].push_back(id);
  }
  // The thread that is inside the call's framework at that time, and its line.
  const auto lender_for = [&](const Call& call) -> std::pair<ThreadId, SiteId> {
    const Library* framework = trace.sites[trace.site_of(call)].framework;
    for (const ThreadId user : users[trace.threads[call.thread].process]) {
      const Sample* sample = sample_at(profile.samples[user], call.start);
      if (user == call.thread || sample == nullptr || !line_of(*sample)) continue;
      const SampledFrame& innermost = profile.frames[sample->frame];
      bool inside = innermost.chore == Chore::kBackward;
      for (FrameId id = sample->frame; !trace.threads[call.thread].backward && id != innermost.line;
           id = profile.frames[id].caller)
        inside = inside || profile.places[profile.frames[id].place].library == framework;
      if (inside) return {user, line_of(*sample)};
    }
    return {};
  };

  std::map<StackId, std::map<SiteId, Int>> votes;
  std::map<ThreadId, std::map<ThreadId, Int>> served;
  for (const Call& call : trace.calls) {
    if (!lacks_line(call)) continue;
    if (const auto [user, line] = lender_for(call); user) {
      ++votes[call.stack][line];
      ++served[call.thread][user];
    }
  }
  const auto most_voted = [](const auto& counts) {
    return *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  };
  for (const auto& [thread, counts] : served) {
    const bool is_user = std::ranges::count(users[trace.threads[thread].process], thread) > 0;
    if (trace.threads[thread].backward || !is_user)
      trace.threads[thread].serves = most_voted(counts).first;
  }

  // Each line gets a stack of its own, so that two backward passes of a step stay apart.
  std::map<std::pair<StackId, SiteId>, StackId> stacks;
  for (Call& call : trace.calls) {
    const auto voted = votes.find(call.stack);
    if (voted == votes.end()) continue;
    auto [line, most] = most_voted(voted->second);
    SiteId chosen = line;
    if (const SiteId own = lender_for(call).second;
        own && trace.threads[call.thread].backward && voted->second[own] * kStrayVotes >= most)
      chosen = own;
    StackId& stack = stacks[{call.stack, chosen}];
    if (!stack) {
      const Site inner = trace.sites[trace.site_of(call)];
      Site site = trace.sites[chosen];
      std::tie(site.library, site.api, site.framework, site.idiom, site.forward) =
          std::tie(inner.library, inner.api, inner.framework, inner.idiom, inner.forward);
      site.backward = trace.threads[call.thread].backward;
      stack = trace.stack_sites.add(intern(trace, site));
    }
    call.stack = stack;
  }
  for (Site& site : trace.sites) {
    if (site.file.empty() && !site.forward.file.empty())
      std::tie(site.function, site.file, site.line) =
          std::tie(site.forward.function, site.forward.file, site.forward.line);
  }
}

}  // namespace streamcheck

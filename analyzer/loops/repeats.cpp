#include "analyzer/loops/repeats.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include "base/statistics.h"

namespace streamcheck {

// The times that one call or range came round, from its first regular interval to its last.
struct Repeats::Series {
  std::vector<HostCallId> turns{};
  double period = 0;  // in launches
  Ns time = 0;        // that its regular intervals hold
  KeyId key{};        // none for a range
  Ns gpu_time = 0;    // of its calls' own work
  bool even = false;  // most of its intervals are nearly the same
  bool launches = false;
  bool meets_host = false;  // it uploads, waits, or launches a whole graph

  Int count() const { return std::ssize(turns); }
};

// The series that have one period: one loop of a nest.
struct Repeats::Level {
  std::vector<Series> members;

  // A range if there is one. Else one that comes as often as most, since some miss a step.
  const Series& marker() const {
    if (const auto range = std::ranges::find(members, KeyId(), &Series::key);
        range != members.end())
      return *range;
    std::vector<Ns> counts;
    for (const Series& one : members) counts.push_back(one.count());
    return *std::ranges::find(members, median(counts), &Series::count);
  }
};

namespace {

// The process that launches most. The others' calls would only blur its order.
ProcessId busiest_process(const Program& program) {
  Table<ProcessId, Int> work(program.trace->processes.size());
  for (const WorkId id : program.work.ids())
    ++work[program.trace->process_of(program.op(id).stream)];
  return ProcessId(std::ranges::max_element(work) - work.begin());
}

}  // namespace

Repeats::Repeats(const Model& model, const Window& window)
    : program_(model.program), calibration_(model.calibration()) {
  add_keys();
  add_ranges(window);
}

void Repeats::add_keys() {
  const Trace& trace = *program_.trace;
  const ProcessId process = busiest_process(program_);
  const auto is_kernel = [&](WorkId id) { return program_.op(id).kind == OpKind::kKernel; };
  const bool has_kernels = std::ranges::any_of(program_.work.ids(), is_kernel);
  Table<ThreadId, bool> issues_work(trace.threads.size());
  for (const HostCall& call : program_.calls) {
    if (call.label && call.work_count > 0) issues_work[call.thread] = true;
  }
  tsl::robin_map<std::uint64_t, KeyId> known;
  keys_.reserve(program_.calls.size());
  launches_before_.reserve(program_.calls.size() + 1);
  reached_.reserve(program_.calls.size() + 1);
  std::uint32_t launches = 0;
  Ns reached = 0;
  for (const HostCall& call : program_.calls) {
    launches_before_.add(launches);
    reached_.add(reached);
    for (const WorkId id : call.work()) reached = std::max(reached, program_.work[id].end);
    const bool own = call.label
                         ? trace.threads[call.thread].process == process && issues_work[call.thread]
                         : call.work_count > 0 && trace.process_of(call.stream) == process;
    KeyId& key = keys_[keys_.add({})];
    if (!own) continue;
    std::uint32_t what = 0;
    if (call.work_count > 0) {
      const Operation& op = program_.op(call.first_work);
      constexpr std::uint32_t kDirections = spellings(Direction{}).size();
      what = op.shape ? kDirections + trace.shapes[op.shape].name.value
                      : static_cast<std::uint32_t>(op.direction);
      // A loop over buffers during set-up has only copies and memsets, and is no step.
      launches += has_kernels ? std::ranges::count_if(call.work(), is_kernel) : 1;
    }
    // Spread, since the map goes by the low bits. An odd factor keeps different keys apart.
    constexpr std::uint32_t kSpread = 0x9e3779b1;
    const std::uint64_t both =
        std::uint64_t{call.label.value} << 32 | (what + call.label.value * kSpread);
    key = known.try_emplace(both, known.size()).first->second;
  }
  launches_before_.add(launches);
  reached_.add(reached);
  key_count_ = known.size();
}

void Repeats::add_ranges(const Window& window) {
  const Trace& trace = *program_.trace;
  std::map<std::pair<std::string_view, ThreadId>, std::size_t> known;
  HostCallId call(0);
  for (const Range& range : trace.ranges) {
    if (range.start < window.spans.front().start || range.start > window.spans.back().end ||
        !window.holds(trace.threads[range.thread].process))
      continue;
    const Ns start = window.local(range.start);
    while (call.value < keys_.size() &&
           !(program_.calls[call].label && program_.calls[call].start >= start))
      ++call.value;
    if (call.value == keys_.size()) break;
    // "step 17" is the same range as "step 18".
    std::string_view name = trace.names[range.name];
    name = name.substr(0, name.find_last_not_of("0123456789") + 1);
    const auto [entry, is_new] = known.try_emplace({name, range.thread}, ranges_.size());
    if (is_new) ranges_.emplace_back();
    ranges_[entry->second].push_back(call);
  }
}

std::optional<Repeats::Series> Repeats::measure(const std::vector<HostCallId>& calls) const {
  std::vector<HostCallId> turns;
  std::vector<Ns> periods;
  for (const HostCallId call : calls) {
    const Int since = turns.empty() ? 1 : launches_before_[call] - launches_before_[turns.back()];
    if (since == 0) continue;
    if (!turns.empty()) periods.push_back(since);
    turns.push_back(call);
  }
  if (std::ssize(turns) < calibration_.fewest_steps) return std::nullopt;
  // A few intervals are easily alike by chance, so they must be more so.
  const double spread = std::ssize(turns) < calibration_.many_steps ? 1 + calibration_.same_period
                                                                    : calibration_.step_spread;
  const Ns usual = median(periods);
  const auto is_regular = [&](Ns period) {
    return share(std::max(period, usual), std::min(period, usual)) < spread || period == usual;
  };
  const auto regular = std::ranges::count_if(periods, is_regular);
  if (regular + 1 < calibration_.fewest_steps ||
      share(regular, std::ssize(periods)) < calibration_.regular_share)
    return std::nullopt;

  const auto from = std::ranges::find_if(periods, is_regular) - periods.begin();
  const auto to = periods.rend() - std::find_if(periods.rbegin(), periods.rend(), is_regular);
  Series series{.turns = {turns.begin() + from, turns.begin() + to + 1}};
  const auto even = std::ranges::count_if(periods, [&](Ns period) {
    return share(std::abs(period - usual), usual) <= calibration_.same_period / 2;
  });
  series.even = share(even, std::ssize(periods)) >= calibration_.regular_share;
  // A first turn that loads and tunes for seconds must not make a loop look important.
  const auto half = (from + to) / 2;
  const Ns longest =
      (reached_[turns[to]] - reached_[turns[half]]) / (to - half) * calibration_.warm_up_factor;
  for (auto i = from; i < to; ++i) {
    if (!is_regular(periods[i])) continue;
    series.period += share(periods[i], regular);
    series.time += std::min(longest, reached_[turns[i + 1]] - reached_[turns[i]]);
  }
  return series;
}

std::vector<Repeats::Series> Repeats::regular_series(HostCallId first, HostCallId end) const {
  Table<KeyId, std::vector<HostCallId>> calls(key_count_);
  for (HostCallId id = first; id < end; ++id.value) {
    if (keys_[id]) calls[keys_[id]].push_back(id);
  }
  std::vector<Series> all;
  for (const KeyId key : calls.ids()) {
    std::optional<Series> series = measure(calls[key]);
    if (!series) continue;
    series->key = key;
    for (const HostCallId id : calls[key]) {
      const HostCall& call = program_.calls[id];
      for (const WorkId work : call.work()) series->gpu_time += program_.work[work].length();
    }
    const HostCall& call = program_.calls[series->turns.back()];
    const Operation* op = program_.sole_op(call);
    series->launches = call.work_count > 0;
    series->meets_host = call.stall == Reason::kSync || call.kind == CallKind::kGraphLaunch ||
                         (op != nullptr && op->host_memory != MemoryKind::kUnknown);
    all.push_back(std::move(*series));
  }
  for (const std::vector<HostCallId>& starts : ranges_) {
    if (auto series = measure(
            {std::ranges::lower_bound(starts, first), std::ranges::lower_bound(starts, end)}))
      all.push_back(std::move(*series));
  }
  return all;
}

// The loops around and inside the one that holds most time, the outermost first.
std::vector<Repeats::Level> Repeats::nest(std::vector<Series> all) const {
  const Series& top = *std::ranges::max_element(all, {}, &Series::time);
  std::erase_if(all, [least = scaled(top.time, calibration_.nested_share), from = top.turns.front(),
                      to = top.turns.back()](const Series& one) {
    return one.time < least || one.turns.back() <= from || one.turns.front() >= to;
  });
  std::ranges::stable_sort(all, std::greater(), &Series::period);
  std::vector<Level> levels;
  for (Series& one : all) {
    if (levels.empty() ||
        levels.back().members.front().period > one.period * (1 + calibration_.same_period))
      levels.emplace_back();
    levels.back().members.push_back(std::move(one));
  }
  return levels;
}

Int Repeats::backward_passes(const Series& series) const {
  Int passes = 0;
  bool in_pass = false;
  for (HostCallId id = series.turns.front(); id < series.turns.back(); ++id.value) {
    const HostCall& call = program_.calls[id];
    if (!keys_[id] || !call.thread || call.work_count == 0) continue;
    const bool backward = program_.trace->threads[call.thread].backward;
    passes += backward && !in_pass ? 1 : 0;
    in_pass = backward;
  }
  return passes;
}

// Whether the outer loop's turn is the step and the inner one's a layer. If not, the outer one is
// an epoch, a request, or a check that is made every so many steps.
bool Repeats::is_step(const Level& outer, const Level& inner) const {
  const Series& marker = outer.marker();
  const Series& inside = inner.marker();
  // Training has a backward pass in each step.
  if (const Int passes = backward_passes(inside);
      passes >= calibration_.fewest_steps - 1 &&
      std::abs(share(passes, inside.count() - 1) - 1) <= calibration_.same_period)
    return false;

  // A library picks some kernel now and then, by the size of its input.
  if (!marker.even && inside.even && std::ssize(outer.members) < calibration_.step_launches)
    return false;
  const bool few = marker.count() < calibration_.many_steps;
  if (few && inside.count() >= calibration_.many_steps &&
      (!inside.key || std::ranges::any_of(inner.members, &Series::meets_host)))
    return false;
  if (!marker.key) return true;
  // The inner loop gives each of some streams a turn, and then the host collects them all.
  const auto is_one_round = [&](const Series& one) {
    std::set<StreamId> streams;
    for (const HostCallId turn : one.turns) streams.insert(program_.calls[turn].stream);
    return std::ssize(streams) == std::lround(marker.period / one.period) && streams.size() > 1;
  };
  if (std::ranges::any_of(inner.members, is_one_round)) return true;
  Ns own_work = 0;
  for (const Series& one : outer.members) own_work += one.gpu_time;
  const bool only_checks = share(own_work, marker.time) < calibration_.own_work_share;
  const bool rich =
      std::ranges::count_if(inner.members, &Series::launches) >= calibration_.step_launches;
  return !only_checks || !(few || rich);
}

// The marker can be anywhere in its step. The calls that belong to the loop before its first turn
// say where, and those after its last say how far the loop goes.
std::vector<HostCallId> Repeats::whole_steps(const Series& marker, HostCallId first,
                                             HostCallId end) const {
  const std::vector<HostCallId>& turns = marker.turns;
  const Int intervals = marker.count() - 1;
  Table<KeyId, Int> in_a_step(key_count_);
  for (HostCallId id = turns.front(); id < turns.back(); ++id.value) {
    if (keys_[id]) ++in_a_step[keys_[id]];
  }
  for (Int& count : in_a_step) count = (2 * count + intervals) / (2 * intervals);
  const auto in_body = [&](HostCallId id) { return keys_[id] && in_a_step[keys_[id]] > 0; };
  // Takes the calls of at most one step, and stops at work that is foreign to the loop.
  const Int reach = 2 * Int{turns.back().value - turns.front().value} / intervals + 1;
  Table<KeyId, Int> left = in_a_step;
  const auto take = [&](Int from, Int direction, Int most) {
    std::vector<HostCallId> taken;
    for (Int i = 0; i < std::min(reach, most); ++i) {
      const HostCallId id(from + i * direction);
      if (in_body(id) && left[keys_[id]]-- > 0) {
        taken.push_back(id);
      } else if (keys_[id] && program_.calls[id].work_count > 0 && direction < 0) {
        break;
      }
    }
    return taken;
  };
  const std::vector<HostCallId> after = take(turns.back().value, 1, end.value - turns.back().value);
  const std::vector<HostCallId> before =
      marker.key ? take(Int{turns.front().value} - 1, -1, turns.front().value - first.value)
                 : std::vector<HostCallId>();

  std::vector<HostCallId> firsts{before.empty() ? turns.front() : before.back()};
  for (std::size_t i = 1; i < turns.size(); ++i) {
    HostCallId id = turns[i];
    for (std::size_t back = before.size(); back > 0 && id.value > turns[i - 1].value + 1;) {
      --id.value;
      if (in_body(id)) --back;
    }
    firsts.push_back(id);
  }
  firsts.emplace_back((after.empty() ? turns.back() : after.back()).value + std::size_t{1});
  return firsts;
}

std::vector<HostCallId> Repeats::find(HostCallId first, HostCallId end) const {
  std::vector<Series> all = regular_series(first, end);
  if (all.empty()) return {};
  const std::vector<Level> levels = nest(std::move(all));
  std::size_t level = 0;
  while (level + 1 < levels.size() && !is_step(levels[level], levels[level + 1])) ++level;
  return whole_steps(levels[level].marker(), first, end);
}

}  // namespace streamcheck

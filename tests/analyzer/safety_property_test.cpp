// Random programs whose reads and writes are known. CUDA's rules are written down here a second
// time, plainly and for all pairs, with each fix made as its words say.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <bitset>
#include <set>

#include "tests/scenario.h"

namespace streamcheck {
namespace {

// What it is, its stream, two buffers, and its length.
using Action = std::array<std::uint8_t, 5>;

constexpr std::size_t kLongestStep = 12;
constexpr std::size_t kSteps = 4;
constexpr std::size_t kBuffers = 6;
constexpr std::size_t kLegacy = 0;
constexpr std::size_t kNonBlocking = 3;

struct Call {
  CallKind kind{};
  std::size_t stream = 0;
  std::set<Int> reads{};
  std::set<Int> writes{};
  Int host = 0;  // the pinned end of a copy
};

class RandomProgram {
 public:
  explicit RandomProgram(std::vector<Action> step) {
    for (Int& buffer : buffers_) buffer = run.buffer();
    step.resize(std::min(step.size(), kLongestStep));
    for (std::size_t i = 0; i < step.size(); ++i)
      pinned_.push_back(run.buffer(16 * kMiB, MemoryKind::kPinned));
    play({}, 0);
    for (std::size_t i = 0; i < kSteps * step.size(); ++i)
      play(step[i % step.size()], i % step.size());
    play({}, 0);
  }

  Scenario run;
  std::vector<Call> calls;

 private:
  // When the stream could start its next work.
  Time& ready(std::size_t stream) {
    Time& own = host_.free_at[streams_.at(stream)];
    for (std::size_t other = 0; other < kNonBlocking && stream != kNonBlocking; ++other) {
      if (stream == kLegacy || other == kLegacy)
        own = std::max(own, host_.free_at[streams_.at(other)]);
    }
    return own;
  }

  void play(const Action& action, std::size_t place) {
    const auto [what, where, first, second, length] = action;
    Call& call = calls.emplace_back(Call{.stream = where % streams_.size()});
    const Int stream = streams_.at(call.stream);
    const Int a = buffers_.at(first % kBuffers);
    const Int b = buffers_.at(second % kBuffers);
    const Int line = static_cast<Int>(place) + 1;
    GpuWork work{.length = (length % 8 + 1) * 300us, .line = line};
    const TimedCall marker{.stream = stream, .event = 1, .line = line};
    switch (what % 11) {
      case 5:
        call.kind = first % 2 == 0 ? CallKind::kDeviceSync : CallKind::kStreamSync;
        if (first % 2 != 0) ready(call.stream);
        return host_.sync(first % 2 == 0 ? MaybeInt() : stream, line);
      case 6:
        event_ = ready(call.stream);
        return host_.call(call.kind = CallKind::kEventRecord, 1us, marker);
      case 7:
        ready(call.stream) = std::max(ready(call.stream), event_);
        return host_.call(call.kind = CallKind::kStreamWait, 1us, marker);
      case 8:
      case 9:
        work.blocking = call.stream == kLegacy && second % 2 == 0;
        call.kind = work.blocking ? CallKind::kCopy : CallKind::kCopyAsync;
        work.reads = {what % 11 == 8 ? pinned_[place] : a};
        work.writes = {what % 11 == 8 ? a : pinned_[place]};
        call.host = pinned_[place];
        work.hash = std::ssize(calls);
        ready(call.stream);
        host_.copy(stream, what % 11 == 8 ? Direction::kUpload : Direction::kDownload, work);
        break;
      default:
        call.kind = CallKind::kLaunch;
        if (a != b) work.reads = {a};
        work.writes = {b};
        ready(call.stream);
        host_.launch(stream, work);
    }
    call.reads = {work.reads.begin(), work.reads.end()};
    call.writes = {work.writes.begin(), work.writes.end()};
  }

  Host host_{run};
  std::array<Int, 4> streams_{kNullStream, run.stream(), run.stream(), run.non_blocking_stream()};
  std::array<Int, kBuffers> buffers_{};
  std::vector<Int> pinned_;
  Time event_{};
};

using Calls = std::bitset<kSteps * kLongestStep + 2>;

// For each call, those whose work has ended before its own begins, and before it returns.
class Rules {
 public:
  Rules(const std::vector<Call>& calls, const Program& program, const Edits& edits) {
    for (const HostCallId id : program.calls.ids()) {
      before_work.emplace_back();
      own_.emplace_back().set(id.value);
      if (!has(edits[id], Change::kRemoved)) make(calls, id, program, edits);
      before_return.push_back(host_);
    }
  }

  std::vector<Calls> before_work;
  std::vector<Calls> before_return;

 private:
  struct Stream {
    Calls done;
    Calls forked;  // what a branch starts from
    Calls uploads;
    Calls downloads;
    std::map<int, Calls> branches;

    Calls joined() const {
      Calls all = done | uploads | downloads;
      for (const auto& [number, branch] : branches) all |= branch;
      return all;
    }
  };

  void make(const std::vector<Call>& calls, HostCallId id, const Program& program,
            const Edits& edits) {
    const Call& call = calls[id.value];
    const Change changes = edits[id];
    if (call.stream != kLegacy && call.kind != CallKind::kDeviceSync) last_own_ = call.stream;
    const bool narrowed = has(changes, Change::kWaitsForOneCall);
    const Calls target = narrowed ? own_[edits.target(id).value] : Calls();
    if (call.kind == CallKind::kDeviceSync || call.kind == CallKind::kStreamSync) {
      for (std::size_t other = 0; other < streams_.size() && !narrowed; ++other) {
        if (call.kind == CallKind::kDeviceSync || other == call.stream ||
            (call.stream == kLegacy && other != kNonBlocking))
          host_ |= streams_.at(other).joined();
      }
      host_ |= target;
      return;
    }
    std::size_t number = has(changes, Change::kAsync) ? last_own_ : call.stream;
    if (has(changes, Change::kOnStreamOf)) number = calls[edits.target(id).value].stream;
    Calls known = host_;
    if (call.kind == CallKind::kStreamWait) known |= narrowed ? target : event_;
    const int branch =
        has(changes, Change::kBranched) ? program.work[program.calls[id].first_work].branch : 0;
    Calls& queue = enqueue(call, number, changes, branch, known);
    before_work.back() = queue;
    own_.back() = queue |= own_.back();
    Stream& stream = streams_.at(number);
    if (&queue == &stream.done && !has(changes, Change::kBranched)) stream.forked = queue;
    if (&queue == &stream.done && number == kLegacy && !has(changes, Change::kNoBarrier))
      barrier_ = queue;
    if (call.kind == CallKind::kEventRecord) event_ = queue;
    if (call.kind == CallKind::kCopy && !has(changes, Change::kAsync)) host_ |= queue;
  }

  Calls& enqueue(const Call& call, std::size_t number, Change changes, int branch,
                 const Calls& known) {
    Stream& stream = streams_.at(number);
    if (branch > 0) return stream.branches[branch] |= known | stream.forked;
    if (has(changes, Change::kCopyStream)) {
      return call.reads.contains(call.host) ? stream.uploads |= known
                                            : stream.downloads |= known | stream.done;
    }
    stream.done |= known | stream.uploads;
    if (call.writes.empty()) stream.done |= stream.downloads;
    if (!has(changes, Change::kBranched)) {
      for (const auto& [other, done] : stream.branches) stream.done |= done;
    }
    if (number == kLegacy && !has(changes, Change::kNoBarrier))
      stream.done |= streams_[1].done | streams_[2].done;
    if (number != kLegacy && number != kNonBlocking) stream.done |= barrier_;
    return stream.done;
  }

  std::array<Stream, 4> streams_{};
  std::vector<Calls> own_;  // each call, and all before it
  std::size_t last_own_ = kLegacy;
  Calls host_;
  Calls event_;
  Calls barrier_;
};

bool conflict(const Call& a, const Call& b) {
  const auto uses = [](const Call& call) {
    return
        [&call](Int buffer) { return call.reads.contains(buffer) || call.writes.contains(buffer); };
  };
  return std::ranges::any_of(a.writes, uses(b)) || std::ranges::any_of(b.writes, uses(a));
}

// Also the host's: it has read or refilled a buffer by the time that it uses it again.
bool reorders_a_conflict(const std::vector<Call>& calls, const Rules& before, const Rules& after) {
  for (std::size_t later = 1; later < calls.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      const auto lost = [&](std::vector<Calls> Rules::* known, std::size_t at) {
        return (before.*known)[at][earlier] && !(after.*known)[at][earlier];
      };
      const bool reused = calls[later].host != 0 && calls[later].host == calls[earlier].host;
      if ((conflict(calls[earlier], calls[later]) && lost(&Rules::before_work, later)) ||
          (reused && lost(&Rules::before_return, later - 1)))
        return true;
    }
  }
  return false;
}

bool has_race(const std::vector<Call>& calls, const Rules& rules) {
  for (std::size_t later = 0; later < calls.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      if (conflict(calls[earlier], calls[later]) && !rules.before_work[later][earlier]) return true;
    }
  }
  return false;
}

// Every fix that a cause thinks of is assessed, whether or not it gains anything.
TEST(Safety, NoFixMarkedNoConflictSeenReordersAConflictingPair) {
  std::map<Safety, Int> seen;
  const bool holds = rc::check([&](const std::vector<Action>& step) {
    const RandomProgram random(step);
    const Trace trace = random.run.trace();
    const Analysis analysis = analyze(trace, {.depth = Depth::kModel});
    const Model& model = *analysis.model;
    const Loops loops = find_loops(model, analysis.window);
    RC_ASSERT(model.program.calls.size() == random.calls.size());
    const Rules before(random.calls, model.program, Edits(random.calls.size()));
    for (const SharedCandidate& fix : find_candidates(model, loops)) {
      if (!fix->cause->removes_order) continue;
      const Safety safety = describe(model, loops, *fix, {fix.get()}).assessment.value().safety;
      const Rules after(random.calls, model.program,
                        edits_of({fix.get()}, HostCallId(0), random.calls.size()));
      ++seen[safety];
      RC_LOG() << fix->cause->name << ": " << spelling(safety) << '\n';
      RC_ASSERT(safety != Safety::kNoConflictSeen ||
                !reorders_a_conflict(random.calls, before, after));
    }
  });
  EXPECT_TRUE(holds);
  EXPECT_GT(seen[Safety::kNoConflictSeen], 0);
  EXPECT_GT(seen[Safety::kNeeded], 0);
}

RC_GTEST_PROP(Races, AreFoundIfAndOnlyIfAConflictingPairIsUnordered,
              (const std::vector<Action>& step)) {
  const RandomProgram random(step);
  const Trace trace = random.run.trace();
  const Model model = model_of(trace);
  const bool found = std::ranges::any_of(
      find_races(model), [](const Conflict& race) { return race.second.work.has_value(); });
  RC_ASSERT(found ==
            has_race(random.calls, Rules(random.calls, model.program, Edits(random.calls.size()))));
}

}  // namespace
}  // namespace streamcheck

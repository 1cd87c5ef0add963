#include "injection/samples/sampler.h"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "base/system.h"
#include "injection/samples/python_threads.h"
#include "injection/samples/thread_probe.h"
#include "injection/support/guarded.h"

namespace streamcheck::injection {
namespace {

using namespace std::chrono_literals;

constexpr auto kPeriod = 1ms;
// Each of these samples interrupts the thread, for 15 us in a virtual machine. It is not a round
// number, with which a program's loop could fall in step.
constexpr Ns kRunningPeriod = 2011 * kMicrosecond;
// A look that comes late says nothing of the time before this.
constexpr Ns kHeaviestLook = 4 * kMillisecond;
constexpr auto kDeadline = 1s;
// In ticks.
constexpr int kNewThreadsEvery = 8;
constexpr int kChildrenEvery = 4;
constexpr int kNewChildrenEvery = 64;
// These bound the time of a tick, and the memory and the file.
constexpr std::size_t kMostThreads = 48;
constexpr std::size_t kMostChildren = 64;
constexpr std::size_t kMostFrames = 250'000;
// A run that is killed loses no more of a thread's samples than this.
constexpr Ns kLongestHeld = 250 * kMillisecond;

// Gives a number to each frame under its callers, and logs it once.
class FrameTree {
 public:
  MaybeInt add(MaybeInt caller, const std::vector<PythonPosition>& stack) {
    for (const auto& [code, line] : stack) {
      const auto make = [&, code = code, line = line] {
        return SampleFrame{{.line = line}, code->function, code->file};
      };
      if (!descend(caller, code->fingerprint, line, make)) break;
    }
    return caller;
  }

  MaybeInt add(MaybeInt caller, const NativeSample& sample) {
    for (const auto& frame : std::views::reverse(sample.frames)) {
      const auto make = [&] {
        return SampleFrame{{.module = frame.module, .address = frame.address}, {}, {}};
      };
      if (!descend(caller, frame.module, frame.address, make)) break;
    }
    return caller;
  }

 private:
  template <class Make>
  bool descend(MaybeInt& at, std::uint64_t code, Int position, Make make) {
    Fingerprint key;
    key.add(at.value_or(0));
    key.add(code);
    key.add(position);
    if (const auto known = numbers_.find(key.value()); known != numbers_.end()) {
      at = known->second;
      return true;
    }
    if (numbers_.size() >= kMostFrames) return false;
    auto frame = std::make_unique<SampleFrame>(make());
    const Int number = frame->row.frame = std::ssize(numbers_) + 1;
    frame->row.caller = at;
    if (!ThreadLog::current()->add(std::move(frame))) return false;
    at = numbers_[key.value()] = number;
    return true;
  }

  tsl::robin_map<std::uint64_t, Int> numbers_;
};

// One thread's samples, on their way to the log.
class Track {
 public:
  ~Track() {
    guarded([&] { flush(); });
  }

  // True if the thread is still in the wait that it was last seen in.
  bool extend(Ns now, const SampleRow& seen) {
    if (held_.empty()) return false;
    SampleRow& wait = held_.back();
    if (wait.state != seen.state || wait.holder != seen.holder || now < wait.start) return false;
    wait.duration = now - wait.start;
    if (wait.duration > kLongestHeld) {
      SampleRow rest = wait;
      flush();
      rest.start = now;
      rest.duration = rest.weight = 0;
      held_.push_back(rest);
    }
    return true;
  }
  MaybeInt held_frame() const { return held_.empty() ? std::nullopt : held_.back().frame; }

  void add(const SampleRow& row) {
    if (!held_.empty() && row.start - held_.front().start > kLongestHeld) flush();
    held_.push_back(row);
  }

  // The kernel tells of a wait for a core when it is over, so the last looks were of that.
  void had_no_core(Ns time, MaybeInt frame) {
    owed_ = std::min(owed_, kMillisecond) + time;
    for (auto row = held_.rbegin();
         row != held_.rend() && row->state == HostState::kRunning && 2 * owed_ > row->weight;
         ++row) {
      owed_ -= row->weight;
      row->state = HostState::kNoCore;
      if (!row->frame) row->frame = frame;
    }
  }

  void flush() {
    for (const SampleRow& row : held_) ThreadLog::current()->add(row);
    held_.clear();
  }

 private:
  std::vector<SampleRow> held_;
  Ns owed_ = 0;
};

struct Watched {
  Watched(pid_t process, Int thread) : probe(process, thread) {}

  ThreadProbe probe;
  Track track;
  MaybeInt python;   // its innermost Python frame at the last look
  MaybeInt frame;    // its innermost of any kind that was last seen
  Ns native_at = 0;  // the last look that had a native stack of it running
  bool in_cuda = false;
  std::optional<PythonThreads> child;  // the interpreter of a child process
};

void log_setting(std::string_view name, std::string_view value) {
  ThreadLog::current()->add(SettingRow{.name = name, .value = value});
}

}  // namespace

struct Sampler::Shared {
  explicit Shared(Stacks& stacks) : rules(stacks) {
    cpu_set_t allowed;
    if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0)
      cores = std::to_string(CPU_COUNT(&allowed));
  }

  Permissions may = prepare_probing();
  FrameRules rules;
  std::string cores;
};

// The sampling for one file.
class Sampler::Session {
 public:
  Session(Shared& shared, const cpython::Layout* python)
      : may_(shared.may), rules_(shared.rules), layout_(may_.reading_memory ? python : nullptr) {
    if (layout_ != nullptr) python_.emplace(*layout_, process_);
    log_setting(kSamplesSetting, may_.perf ? "all" : kWithoutPerf);
    log_setting(kCoresSetting, shared.cores);
    if (!may_.reading_memory) {
      ThreadLog::current()->add(
          Problem{"this system forbids process_vm_readv, so samples have no Python frames, and "
                  "none of a waiting thread"});
    }
  }

  void tick() {
    now_ = wall_clock();
    weight_ = std::clamp<Ns>(now_ - std::exchange(last_tick_, now_), 0, kHeaviestLook);
    memory_.forget();
    if (python_) python_->refresh(now_);
    if (ticks_ % kNewThreadsEvery == 0) find_threads();
    gpu_thread_waits_ = false;
    for (auto at = threads_.begin(); at != threads_.end();)
      at = sample(at->first, at->second) ? std::next(at) : threads_.erase(at);
    for (const Int holder : std::exchange(holders_, {})) watch(holder);
    // A data loader's workers matter only while they are waited for.
    if (python_ && gpu_thread_waits_ && ++waiting_ticks_ % kChildrenEvery == 0) sample_children();
    ++ticks_;
  }

 private:
  void watch(Int thread, std::size_t most = kMostThreads) {
    if (threads_.size() < most) threads_.try_emplace(thread, process_, thread);
  }

  void find_threads() {
    rules_.notice_unloads();
    callers_ = ThreadLog::callers();
    watch(process_);
    for (const Int thread : callers_) watch(thread);
    if (!python_) return;
    // Idle pools must leave room for a thread that calls CUDA later.
    for (const auto& [thread, state] : python_->threads()) watch(thread, kMostThreads / 2);
  }

  // False if it has ended.
  bool sample(Int thread, Watched& watched) {
    const ThreadLook look = watched.probe.look();
    if (!look.alive) return false;
    SampleRow row{.thread = thread, .start = now_, .weight = weight_, .state = look.state};
    watched.track.had_no_core(look.without_core, watched.frame);
    if (is_waiting(look.state)) {
      sample_waiting(look, row, watched);
    } else {
      if (!look.unchanged) watched.track.flush();
      sample_running(row, watched);
    }
    return true;
  }

  MaybeInt python_frame(Int thread) {
    return python_ ? tree_.add({}, python_->stack(thread)) : std::nullopt;
  }

  void find_holder(const ThreadLook& look, SampleRow& row) {
    if (python_ && look.futex != 0 && python_->is_gil(look.futex)) {
      row.state = HostState::kGil;
      row.holder = python_->gil_holder();
    } else if (look.may_be_mutex && may_.reading_memory) {
      // glibc keeps the owner beside the word. Its own inner locks have other things there.
      const Int owner = memory_.at<pid_t>(look.futex + offsetof(pthread_mutex_t, __data.__owner));
      if (owner > 0 && syscall(SYS_tgkill, process_, owner, 0) == 0) row.holder = owner;
    }
    if (row.holder == row.thread) row.holder.reset();
    if (row.holder) holders_.push_back(*row.holder);
  }

  void sample_waiting(const ThreadLook& look, SampleRow row, Watched& watched) {
    find_holder(look, row);
    watched.in_cuda = false;
    watched.native_at = 0;
    if (!look.unchanged || !watched.track.extend(now_, row)) {
      row.frame = watched.python = python_frame(row.thread);
      if (may_.reading_memory) {
        const auto read = [&](std::uintptr_t address) { return memory_.at(address); };
        row.frame = tree_.add(row.frame, rules_.walk(look.registers, read, row.frame.has_value()));
      }
      watched.frame = row.frame;
      // Where the kernel does not count a thread's time, the same stack has to do.
      if (look.knows_change || watched.track.held_frame() != row.frame ||
          !watched.track.extend(now_, row)) {
        watched.track.flush();
        watched.track.add(row);
      }
    }
    gpu_thread_waits_ |= watched.python && std::ranges::count(callers_, row.thread) > 0;
  }

  void sample_running(SampleRow row, Watched& watched) {
    const MaybeInt python = python_frame(row.thread);
    // A native stack is up to a period older than the Python one, and must be of the same call.
    const bool same_call = std::exchange(watched.python, python) == python;
    const bool runs_python = python_ && python_->threads().contains(row.thread) && python;
    if (runs_python && python_->collects_garbage(row.thread)) row.state = HostState::kGc;
    row.frame = python;
    const auto take = [&](const RunningStack& running) {
      if (runs_python && (!same_call || now_ - running.time > weight_)) return;
      const auto read = [&](std::uintptr_t address) {
        std::uintptr_t word = 0;
        const std::uintptr_t offset = address - running.registers.sp;
        if (offset < running.stack.size() && running.stack.size() - offset >= sizeof word)
          std::memcpy(&word, &running.stack[offset], sizeof word);
        return word;
      };
      const NativeSample native = rules_.walk(running.registers, read, runs_python);
      const MaybeInt frame = tree_.add(python, native);
      watched.native_at = now_;
      // One long wait in a sync would fill the file, and its call says it all.
      const bool repeats = native.in_cuda && watched.in_cuda && frame == watched.frame;
      watched.in_cuda = native.in_cuda;
      watched.frame = frame;
      if (repeats) return;
      SampleRow seen = row;
      seen.frame = frame;
      if (!runs_python) std::tie(seen.start, seen.weight) = std::pair(running.time, kRunningPeriod);
      watched.track.add(seen);
      watched.track.flush();  // it was on a core
    };
    if (may_.perf) watched.probe.take_stacks(kRunningPeriod, take);
    if (watched.native_at == now_ || (watched.in_cuda && same_call && python)) return;
    // A native stack stands until the next one is due.
    if (now_ - watched.native_at < kRunningPeriod) {
      if (!runs_python) return;
      if (same_call) row.frame = watched.frame;
    }
    watched.in_cuda = false;
    watched.track.add(row);
  }

  void sample_children() {
    if (ticks_ >= next_children_) {
      next_children_ = ticks_ + kNewChildrenEvery;
      std::vector<pid_t> found;
      for (const Int thread : callers_)
        std::ranges::copy(children_of(process_, thread), std::back_inserter(found));
      // A fork server's workers are its children.
      for (std::size_t i = 0, own = found.size(); i < std::min(own, kMostChildren); ++i)
        std::ranges::copy(children_of(found[i], found[i]), std::back_inserter(found));
      for (const pid_t child : found) {
        if (children_.size() < kMostChildren) children_.try_emplace(child, child, child);
      }
    }
    for (auto at = children_.begin(); at != children_.end();)
      at = sample_child(at->first, at->second) ? std::next(at) : children_.erase(at);
  }

  bool sample_child(pid_t child, Watched& watched) {
    const ThreadLook look = watched.probe.look();
    if (!look.alive) return false;
    if (!look.unchanged) {
      if (!watched.child) watched.child.emplace(*layout_, child);
      watched.child->refresh(now_);
      watched.frame = tree_.add({}, watched.child->stack(child));
    }
    // An idle pool of compilers or the like would fill the file.
    if (look.unchanged && is_waiting(look.state) && look.state != HostState::kIo &&
        look.state != HostState::kAsleep)
      return true;
    watched.track.add({.thread = child,
                       .start = now_,
                       .weight = kChildrenEvery * weight_,
                       .frame = watched.frame,
                       .state = look.state,
                       .child = 1});
    watched.track.flush();
    return true;
  }

  const pid_t process_ = getpid();
  const Permissions may_;
  FrameRules& rules_;
  const cpython::Layout* layout_;
  MemoryView memory_{process_};
  std::optional<PythonThreads> python_;
  FrameTree tree_;
  std::map<Int, Watched> threads_;
  std::map<pid_t, Watched> children_;
  std::vector<Int> callers_;
  std::vector<Int> holders_;
  Ns now_ = 0;
  Ns last_tick_ = wall_clock();
  Ns weight_ = 0;
  Int ticks_ = 0;
  Int waiting_ticks_ = 0;
  Int next_children_ = 0;
  bool gpu_thread_waits_ = false;
};

Sampler::Sampler(Stacks& stacks)
    : stacks_(stacks), thread_("streamcheck-cpu", kPeriod, [this](bool) { run(); }) {}

// It does not wait: its caller may hold the loader's lock, which the first tick needs.
void Sampler::start() {
  wanted_ = true;
  thread_.set_period(kPeriod);
  thread_.run_now(0s);
}

void Sampler::stop() {
  wanted_ = false;
  thread_.set_period(1h);
  thread_.run_now(kDeadline);
}

void Sampler::run() {
  if (!wanted_) {
    delete std::exchange(session_, nullptr);
    return;
  }
  if (shared_ == nullptr) shared_ = new Shared(stacks_);
  if (session_ == nullptr) session_ = new Session(*shared_, stacks_.python().layout());
  session_->tick();
}

}  // namespace streamcheck::injection

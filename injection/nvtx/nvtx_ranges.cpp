#include "injection/nvtx/nvtx_ranges.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "base/system.h"
#include "injection/support/guarded.h"
#include "protocol/control.h"
#include "trace/cuda/cuda_api.h"

namespace streamcheck::injection {
namespace {

// Bounds memory for a program that begins ranges and never ends them.
constexpr std::size_t kMaxOpenRanges = 10'000;

std::atomic<bool> keeping{true};
std::atomic<const char*> capture_name{nullptr};
std::atomic<void (*)(bool)> tell_capture_range{nullptr};
std::atomic<int> capture_depth{0};

struct Stack {
  std::vector<RangeRecord> ranges;
  int depth = 0;  // counts the ranges beyond kMaxOpenRanges too
};

// A range moves to the log under the lock that held it, so the writer always finds it in one.
// Lock order: Shared, a thread's Pushed, the logs.
struct Pushed {
  std::mutex mutex;
  Int thread = syscall(SYS_gettid);
  std::map<NvtxDomain, Stack> stacks;
};

struct Shared {
  std::mutex mutex;
  std::set<std::string> strings;
  std::set<Pushed*> threads;
  std::map<std::uint64_t, RangeRecord> started;
  std::uint64_t last_id = 0;
};

thread_local Pushed* this_thread = nullptr;

Shared& shared();

// The child goes on using NVTX, without the other threads, whose locks may be held.
void in_forked_child() {
  std::erase_if(shared().threads, [](const Pushed* thread) { return thread != this_thread; });
  if (this_thread != nullptr) {
    this_thread->thread = syscall(SYS_gettid);
    for (auto& [domain, stack] : this_thread->stacks) {
      for (RangeRecord& range : stack.ranges) range.thread = this_thread->thread;
    }
  }
  shared().mutex.unlock();
}

Shared& shared() {
  static Shared* const instance = [] {
    pthread_atfork([] { shared().mutex.lock(); }, [] { shared().mutex.unlock(); }, in_forked_child);
    return new Shared;
  }();
  return *instance;
}

// Now, since a child forked in the middle of making it would wait for that for ever.
[[maybe_unused]] const Shared& made_at_load = shared();

void log_range(RangeRecord range) {
  range.end = wall_clock();
  if (ThreadLog* log = keeping ? ThreadLog::current() : nullptr) log->add(std::move(range));
}

void at_thread_exit(void* /*pushed*/) {
  guarded([] {
    const std::scoped_lock lock(shared().mutex);
    shared().threads.erase(this_thread);
    const std::unique_ptr<Pushed> own(std::exchange(this_thread, nullptr));
    for (auto& [domain, stack] : own->stacks) {
      for (RangeRecord& range : stack.ranges) {
        range.open = true;
        log_range(std::move(range));
      }
    }
  });
}

// A key, so that the main thread's ranges outlive its thread_local objects.
const pthread_key_t kExitKey = [] {
  pthread_key_t made{};
  pthread_key_create(&made, at_thread_exit);
  return made;
}();

Pushed& pushed() {
  if (this_thread != nullptr) return *this_thread;
  const std::scoped_lock lock(shared().mutex);
  this_thread = *shared().threads.insert(new Pushed).first;
  pthread_setspecific(kExitKey, this_thread);
  return *this_thread;
}

bool is_capture_range(const RangeRecord& range) {
  const char* wanted = capture_name;
  return wanted != nullptr && *wanted != 0 && names_range(wanted, range.name, range.domain);
}

// These two can wait for a window to open or close, so no lock may be held.
RangeRecord begin(NvtxDomain domain, std::string name) {
  RangeRecord range{.name = std::move(name),
                    .domain = domain != nullptr ? domain : "",
                    .thread = pushed().thread};
  if (is_capture_range(range) && capture_depth++ == 0) tell_capture_range.load()(true);
  range.start = wall_clock();
  return range;
}

void finish(RangeRecord range, std::unique_lock<std::mutex>& lock) {
  const bool ends_capture = is_capture_range(range) && --capture_depth == 0;
  log_range(std::move(range));
  lock.unlock();
  if (ends_capture) tell_capture_range.load()(false);
}

}  // namespace

const char* intern_nvtx_string(std::string text) {
  const std::scoped_lock lock(shared().mutex);
  return shared().strings.insert(std::move(text)).first->c_str();
}

int push_range(NvtxDomain domain, std::string name) {
  Pushed& own = pushed();
  std::unique_lock lock(own.mutex);
  Stack& stack = own.stacks[domain];
  if (stack.ranges.size() < kMaxOpenRanges) {
    lock.unlock();
    RangeRecord range = begin(domain, std::move(name));
    lock.lock();
    stack.ranges.push_back(std::move(range));
  }
  return stack.depth++;
}

int pop_range(NvtxDomain domain) {
  Pushed& own = pushed();
  std::unique_lock lock(own.mutex);
  Stack& stack = own.stacks[domain];
  if (stack.depth == 0) return -1;
  const int level = --stack.depth;
  if (level >= std::ssize(stack.ranges)) {
    ++failed_records;
  } else {
    RangeRecord range = std::move(stack.ranges.back());
    stack.ranges.pop_back();
    finish(std::move(range), lock);
  }
  return level;
}

std::uint64_t start_range(NvtxDomain domain, std::string name) {
  RangeRecord range = begin(domain, std::move(name));
  const std::scoped_lock lock(shared().mutex);
  const std::uint64_t id = ++shared().last_id;
  if (shared().started.size() < kMaxOpenRanges) {
    shared().started[id] = std::move(range);
  } else {
    ++failed_records;
  }
  return id;
}

void end_range(std::uint64_t id) {
  std::unique_lock lock(shared().mutex);
  if (auto node = shared().started.extract(id)) finish(std::move(node.mapped()), lock);
}

std::vector<RangeRecord> open_nvtx_ranges() {
  std::vector<RangeRecord> open;
  if (!keeping) return open;
  const std::scoped_lock lock(shared().mutex);
  for (const auto& [id, range] : shared().started) open.push_back(range);
  for (Pushed* thread : shared().threads) {
    const std::scoped_lock thread_lock(thread->mutex);
    for (const auto& [domain, stack] : thread->stacks)
      open.insert(open.end(), stack.ranges.begin(), stack.ranges.end());
  }
  const Ns now = wall_clock();
  for (RangeRecord& range : open) {
    range.end = now;
    range.open = true;
  }
  return open;
}

void keep_nvtx_ranges(bool keep) { keeping = keep; }
bool keeps_nvtx_ranges() { return keeping; }

void watch_nvtx_capture_range(void (*tell)(bool inside)) {
  tell_capture_range = tell;
  capture_name = std::getenv(kNvtxCaptureVariable);
}

bool inside_nvtx_capture_range() { return capture_depth > 0; }

}  // namespace streamcheck::injection

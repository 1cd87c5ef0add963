#include "injection/thread_log.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

namespace streamcheck::injection {
namespace {

// Over a second of the fastest launch storm, where the writer comes ten times a second.
constexpr std::size_t kBudgetBytes = std::size_t{24} << 20;
// Threads take from the budget in slices, so that they rarely touch the shared counter.
constexpr std::size_t kSliceBytes = 4096;

struct Registry {
  std::mutex mutex;
  std::vector<std::unique_ptr<ThreadLog>> logs;
  std::atomic<std::size_t> reserved{0};
};

// Leaked, like all of the recorder's state: callbacks can come after static destructors have run.
Registry*& registry() {
  static auto* instance = new Registry;
  return instance;
}

thread_local ThreadLog* this_thread_log = nullptr;

}  // namespace

ThreadLog* ThreadLog::current() {
  if (registry() == nullptr) return nullptr;
  if (this_thread_log != nullptr) return this_thread_log;
  // A key, not a thread_local's destructor: on the main thread that one would run before the
  // program's global destructors, which can still call CUDA.
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, retire);
    return made;
  }();
  const std::scoped_lock lock(registry()->mutex);
  this_thread_log = registry()->logs.emplace_back(new ThreadLog(syscall(SYS_gettid))).get();
  pthread_setspecific(key, this_thread_log);
  return this_thread_log;
}

void ThreadLog::retire(void* /*log*/) {
  if (ThreadLog* log = std::exchange(this_thread_log, nullptr)) {
    const std::scoped_lock lock(log->mutex_);
    log->retired_ = true;
  }
}

std::vector<Batch> ThreadLog::drain_all(bool last) {
  std::vector<Batch> batches;
  const std::scoped_lock registry_lock(registry()->mutex);
  std::erase_if(registry()->logs, [&](const std::unique_ptr<ThreadLog>& log) {
    const std::scoped_lock lock(log->mutex_);
    if (last || log->retired_) log->end_loop();
    if (log->used_ > 0 || log->batch_.lost > 0) {
      batches.push_back(std::exchange(log->batch_, {.thread = log->batch_.thread}));
    }
    registry()->reserved -= std::exchange(log->reserved_, 0);
    log->used_ = 0;
    return log->retired_;
  });
  return batches;
}

void ThreadLog::reset_after_fork(bool keep_recording) {
  registry() = keep_recording ? new Registry : nullptr;
  this_thread_log = nullptr;
}

void ThreadLog::add(const CallRecord& call) {
  const std::scoped_lock lock(mutex_);
  end_loop();
  append(call);
}

void ThreadLog::add(Note note) {
  const auto* range = std::get_if<RangeRecord>(&note);
  const std::scoped_lock lock(mutex_);
  if (afford(sizeof note + (range != nullptr ? range->name.size() : 0))) {
    batch_.notes.push_back(std::move(note));
  }
}

void ThreadLog::add_query(const CallRecord& query, bool ends_loop) {
  const std::scoped_lock lock(mutex_);
  CallRecord folded = query;
  if (loop_) {
    folded.start = loop_->start;
    folded.stack = loop_->stack;
    folded.repeats = std::max(loop_->repeats, loop_->repeats + 1);  // saturates
  }
  loop_ = folded;
  if (ends_loop) end_loop();
}

bool ThreadLog::polling() {
  const std::scoped_lock lock(mutex_);
  return loop_.has_value();
}

bool ThreadLog::afford(std::size_t bytes) {
  if (used_ + bytes > reserved_) {
    const std::size_t more = std::max(bytes, kSliceBytes);
    if (registry()->reserved + more > kBudgetBytes) {
      ++batch_.lost;
      return false;
    }
    registry()->reserved += more;
    reserved_ += more;
  }
  used_ += bytes;
  return true;
}

void ThreadLog::append(const CallRecord& call) {
  if (afford(sizeof call)) batch_.calls.push_back(call);
}

void ThreadLog::end_loop() {
  if (loop_) append(*loop_);
  loop_.reset();
}

}  // namespace streamcheck::injection

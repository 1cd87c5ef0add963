#include "injection/log/thread_log.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include "base/system.h"
#include "injection/support/guarded.h"

namespace streamcheck::injection {
namespace {

// Over a second of the fastest launch storm, where the writer comes ten times a second.
constexpr std::size_t kBudgetBytes = std::size_t{24} << 20;
// Threads take from the budget in slices, so that they rarely touch the shared counter.
constexpr std::size_t kSliceBytes = 4096;
// Bounds the memory that threads leave behind.
constexpr std::size_t kMostLeftCaches = 16;

struct Registry {
  std::mutex mutex;
  std::vector<std::unique_ptr<ThreadLog>> logs;
  std::vector<std::unique_ptr<ThreadCaches>> left_caches;  // the oldest first
  std::atomic<std::size_t> reserved{0};
};

// Leaked, like all of the recorder's state: callbacks can come after static destructors have run.
Registry*& registry() {
  static auto* instance = new Registry;
  return instance;
}

// The caller holds the registry's lock.
std::unique_ptr<ThreadCaches> inherit_caches() {
  auto& left = registry()->left_caches;
  const auto found = std::ranges::find(left, pthread_self(), &ThreadCaches::owner);
  if (found == left.end()) return std::make_unique<ThreadCaches>();
  std::unique_ptr<ThreadCaches> caches = std::move(*found);
  left.erase(found);
  return caches;
}

}  // namespace

ThreadLog* ThreadLog::make() {
  if (in_forked_child()) return nullptr;
  // A key, not a thread_local's destructor: on the main thread that one would run before the
  // program's global destructors, which can still call CUDA.
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, retire);
    return made;
  }();
  const std::scoped_lock lock(registry()->mutex);
  this_thread_ =
      registry()->logs.emplace_back(new ThreadLog(syscall(SYS_gettid), inherit_caches())).get();
  pthread_setspecific(key, this_thread_);
  return this_thread_;
}

void ThreadLog::retire(void* /*log*/) {
  ThreadLog* log = std::exchange(this_thread_, nullptr);
  if (log == nullptr) return;
  guarded([&] {
    const std::scoped_lock lock(registry()->mutex);
    auto& left = registry()->left_caches;
    if (left.size() == kMostLeftCaches) left.erase(left.begin());
    left.push_back(std::move(log->caches_));
  });
  log->retired_ = true;
}

std::vector<Batch> ThreadLog::drain_all(bool last) {
  std::vector<Batch> batches;
  const std::scoped_lock registry_lock(registry()->mutex);
  std::erase_if(registry()->logs, [&](const std::unique_ptr<ThreadLog>& log) {
    // Read first: a thread that has retired adds nothing more.
    const bool retired = log->retired_;
    Batch batch = log->drain(last || retired);
    if (!batch.calls.empty() || !batch.notes.empty() || batch.lost > 0 || batch.open)
      batches.push_back(std::move(batch));
    return retired;
  });
  return batches;
}

std::vector<Int> ThreadLog::callers() {
  std::vector<Int> threads;
  const std::scoped_lock lock(registry()->mutex);
  for (const std::unique_ptr<ThreadLog>& log : registry()->logs) {
    if (!log->retired_ && log->open_call_.load(std::memory_order_relaxed) != 0)
      threads.push_back(log->thread_);
  }
  return threads;
}

Batch ThreadLog::drain(bool last) {
  // The memory for the next batch is touched here, which spares the program the page faults.
  Batch batch{.thread = thread_,
              .calls = std::vector<CallRecord>(last_calls_ + last_calls_ / 4),
              .notes = std::vector<Note>(last_notes_ + last_notes_ / 4)};
  batch.calls.clear();
  batch.notes.clear();
  const std::scoped_lock lock(mutex_);
  take_staged();
  if (last) end_loop();
  std::swap(batch, batch_);
  batch.open = open_call();
  // A thread that has stopped polling is not stuck in the loop, although no other call has ended
  // it.
  constexpr Ns kSlowestPoll = 200 * kMillisecond;
  if (loop_ && loop_->result == kNotReady && wall_clock() - loop_->end < kSlowestPoll &&
      (!batch.open || batch.open->stack == 0))
    batch.open = loop_;
  last_calls_ = batch.calls.size();
  last_notes_ = batch.notes.size();
  registry()->reserved -= std::exchange(reserved_, 0);
  used_ = 0;
  return batch;
}

std::optional<CallRecord> ThreadLog::open_call() const {
  const Ns start = open_since_;
  const std::uint64_t call = open_call_;
  if (start == 0 || start != open_since_) return std::nullopt;
  return CallRecord{.start = start,
                    .end = wall_clock(),
                    .stack = static_cast<std::uint32_t>(call >> kApiBits),
                    .api = static_cast<std::uint16_t>(call)};
}

void ThreadLog::reset_after_fork(bool keep_recording) {
  registry() = keep_recording ? new Registry : nullptr;
  in_forked_child_ = !keep_recording;
  this_thread_ = nullptr;
}

void ThreadLog::make_room() {
  const std::scoped_lock lock(mutex_);
  take_staged();
  staged_count_ = staged_taken_ = 0;
  end_loop();
  may_be_polling_ = false;
}

void ThreadLog::take_staged() {
  const std::size_t count = staged_count_.load(std::memory_order_acquire);
  while (staged_taken_ < count) append(staged_[staged_taken_++]);
}

bool ThreadLog::add(Note note) {
  std::size_t bytes = sizeof note;
  if (const auto* range = std::get_if<RangeRecord>(&note)) bytes += range->name.size();
  if (const auto* rows = std::get_if<OperandRows>(&note)) bytes += std::span(*rows).size_bytes();
  const std::scoped_lock lock(mutex_);
  if (!afford(bytes)) return false;
  batch_.notes.push_back(std::move(note));
  return true;
}

void ThreadLog::add_query(const CallRecord& query, bool ends_loop) {
  const std::scoped_lock lock(mutex_);
  take_staged();
  may_be_polling_ = true;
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
  if (!may_be_polling_) return false;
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

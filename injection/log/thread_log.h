#pragma once

// What the program's threads hand to the writer. Each thread appends to a log of its own, whose
// lock only the writer ever contends for, and only for a swap. Most calls are added without it.
// All logs share one memory budget; beyond it, records are counted and dropped, and the program is
// never made to wait.
//
// Lock order: the registry, then a log. Neither is held during a call into CUPTI or SQLite.

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "injection/log/stack_cache.h"
#include "trace/format/rows.h"

namespace streamcheck::injection {

struct CallRecord {
  Ns start = 0;
  Ns end = 0;
  std::uint64_t event = 0;  // 0 stands for none in this field and the next five
  std::uint64_t bytes = 0;
  std::uint32_t stack = 0;
  std::uint32_t context = 0;
  std::uint32_t stream = 0;
  std::uint32_t operands = 0;
  std::uint32_t correlation = 0;
  std::uint32_t repeats = 1;
  std::uint16_t api = 0;
  std::uint16_t result = 0;
};

struct RangeRecord {
  Ns start = 0;
  Ns end = 0;
  std::string name{};
  std::string_view domain{};  // its text is never freed
  Int thread = 0;             // that began it
  bool open = false;          // at `end`
};

struct Problem {
  std::string message;
};

// A row with its own text. Few notes are one, so it is kept apart.
struct SampleFrame {
  SampleFrameRow row;
  std::string function;
  std::string file;
};

// The rows of one set.
using OperandRows = std::vector<OperandRow>;

// Times are wall_clock()'s.
using Note = std::variant<RangeRecord, StreamRow, GraphEdgeRow, GraphCloneRow, GraphNodeRow,
                          OverheadRow, SettingRow, AllocationRow, OperandRows, HashRow, WatchRow,
                          Problem, CollectiveRow, SampleRow, std::unique_ptr<SampleFrame>>;

// What one thread remembers so as not to ask the driver, or log a set of operands, again.
struct OperandCache {
  struct Parameter {
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
  };
  // By a fingerprint of the kernel. Nothing if the driver does not tell.
  tsl::robin_map<std::uint64_t, std::optional<std::vector<Parameter>>> layouts;
  tsl::robin_map<std::uint64_t, std::uint32_t> sets;  // by their fingerprints
  OperandRows rows;                                   // of the current call
};

// A thread that ends leaves these to the next one on the same stack. So a thread for each request
// does not set up the unwinder each time, which takes longer than most requests.
struct ThreadCaches {
  // It lies at the top of the thread's stack, so all that `stacks` reads is there for the heir.
  pthread_t owner = pthread_self();
  StackCache stacks;
  OperandCache operands;
};

struct Batch {
  Int thread = 0;
  std::vector<CallRecord> calls{};
  std::vector<Note> notes{};
  Int lost = 0;
  std::optional<CallRecord> open{};  // the call or the polling loop that the thread is in now
};

class ThreadLog {
 public:
  // The calling thread's, made at first use and freed by the writer. Null in a forked child of a
  // recorded process, which records nothing.
  static ThreadLog* current() { return this_thread_ != nullptr ? this_thread_ : make(); }
  static bool in_forked_child() { return in_forked_child_; }
  // Empties all logs. With `last`, polling loops that are still going are handed over too.
  static std::vector<Batch> drain_all(bool last);
  // The threads that have made a CUDA call and are still there.
  static std::vector<Int> callers();
  // For the child of a fork, where other threads may have held the locks: starts afresh.
  static void reset_after_fork(bool keep_recording);

  void add(const CallRecord& call) {
    if (may_be_polling_ || staged_count_.load(std::memory_order_relaxed) == staged_.size())
      make_room();
    const std::size_t count = staged_count_.load(std::memory_order_relaxed);
    staged_[count] = call;
    staged_count_.store(count + 1, std::memory_order_release);
  }
  // False if there was no room for it.
  bool add(Note note);
  // Folds a query into the thread's polling loop, which any other call ends too.
  void add_query(const CallRecord& query, bool ends_loop);
  bool polling();

  // The call that the thread is in until leave(). These two take no lock.
  void enter(Ns start, std::uint16_t api, std::uint32_t stack) {
    open_call_.store(std::uint64_t{stack} << kApiBits | api, std::memory_order_release);
    open_since_.store(start, std::memory_order_release);
  }
  void leave() { open_since_.store(0, std::memory_order_release); }

  // For the log's own thread alone.
  StackCache& stack_cache() { return caches_->stacks; }
  OperandCache& operand_cache() { return caches_->operands; }

 private:
  static constexpr int kApiBits = 16;

  ThreadLog(Int thread, std::unique_ptr<ThreadCaches> caches)
      : thread_(thread), batch_{.thread = thread}, caches_(std::move(caches)) {}
  static ThreadLog* make();
  static void retire(void* log);
  void make_room();
  Batch drain(bool last);
  // The caller of these holds the lock.
  void take_staged();
  bool afford(std::size_t bytes);
  void append(const CallRecord& call);
  void end_loop();
  std::optional<CallRecord> open_call() const;

  static inline constinit thread_local ThreadLog* this_thread_ = nullptr;
  static inline constinit bool in_forked_child_ = false;

  const Int thread_;
  std::mutex mutex_;
  Batch batch_;
  std::optional<CallRecord> loop_;
  std::size_t reserved_ = 0;
  std::size_t used_ = 0;
  std::atomic<bool> retired_{false};
  // The size of the last batch. These two are the writer thread's alone.
  std::size_t last_calls_ = 0;
  std::size_t last_notes_ = 0;
  std::atomic<Ns> open_since_{0};
  std::atomic<std::uint64_t> open_call_{0};
  std::unique_ptr<ThreadCaches> caches_;
  bool may_be_polling_ = false;  // the log's own thread's alone
  // The latest calls. Its own thread writes past the count, and resets it only under the lock.
  std::atomic<std::size_t> staged_count_{0};
  std::size_t staged_taken_ = 0;
  std::array<CallRecord, 64> staged_;
};

}  // namespace streamcheck::injection

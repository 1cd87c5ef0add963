#pragma once

// What the program's threads hand to the writer. Each thread appends to a log of its own, whose
// lock only the writer ever contends for, and only for a swap. All logs share one memory budget;
// beyond it, records are counted and dropped, and the program is never made to wait.
//
// Lock order: the registry, then a log. Neither is held during a call into CUPTI or SQLite.

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "trace/rows.h"

namespace streamcheck::injection {

struct CallRecord {
  Ns start = 0;
  Ns end = 0;
  std::uint64_t event = 0;  // 0 stands for none in this field and the next four
  std::uint64_t bytes = 0;
  std::uint32_t stack = 0;
  std::uint32_t context = 0;
  std::uint32_t stream = 0;
  std::uint32_t correlation = 0;
  std::uint32_t repeats = 1;
  std::uint16_t api = 0;
  std::uint16_t result = 0;
};

struct RangeRecord {
  Ns start = 0;
  Ns end = 0;
  std::string name;
};

struct Problem {
  std::string message;
};

using Note =
    std::variant<RangeRecord, StreamRow, GraphEdgeRow, GraphCloneRow, OverheadRow, Problem>;

struct Batch {
  Int thread = 0;
  std::vector<CallRecord> calls{};
  std::vector<Note> notes{};
  Int lost = 0;
};

class ThreadLog {
 public:
  // The calling thread's. Null in a forked child of a recorded process, which records nothing.
  static ThreadLog* current();
  // Empties all logs. With `last`, polling loops that are still going are handed over too.
  static std::vector<Batch> drain_all(bool last);
  // For the child of a fork, where other threads may have held the locks: starts afresh.
  static void reset_after_fork(bool keep_recording);

  void add(const CallRecord& call);
  void add(Note note);
  // Folds a query into the thread's polling loop, which any other call ends too.
  void add_query(const CallRecord& query, bool ends_loop);
  bool polling();

 private:
  explicit ThreadLog(Int thread) : batch_{.thread = thread} {}
  static void retire(void* log);
  bool afford(std::size_t bytes);
  void append(const CallRecord& call);
  void end_loop();

  std::mutex mutex_;
  Batch batch_;
  std::optional<CallRecord> loop_;
  std::size_t reserved_ = 0;
  std::size_t used_ = 0;
  bool retired_ = false;
};

}  // namespace streamcheck::injection

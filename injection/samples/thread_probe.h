#pragma once

// What the kernel tells of a thread without disturbing it: through /proc, where it is blocked and
// how long it waited for a core; and through perf_event_open, its stack while it runs.

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "injection/samples/frame_rules.h"
#include "trace/cuda/kinds.h"

namespace streamcheck::injection {

// For the thread that uses probes, once. It gets file descriptors of its own, which the program can
// neither see nor close. What a filter of system calls would end the program for is left alone.
struct Permissions {
  bool reading_memory = false;
  bool perf = false;
};
Permissions prepare_probing();

std::vector<pid_t> children_of(pid_t process, Int thread);

struct ThreadLook {
  bool alive = false;
  bool unchanged = false;  // the kernel has charged it no time since the last look
  bool knows_change = false;
  Ns without_core = 0;    // since the last look; told only when it gets one
  HostState state{};      // kRunning also for a thread that only could run
  Registers registers{};  // if it is blocked, and the kernel tells
  std::uintptr_t futex = 0;
  bool may_be_mutex = false;
};

struct RunningStack {
  Ns time = 0;
  Registers registers;
  std::span<const std::byte> stack;  // a copy of its top
};

// A file of /proc that is read again and again. Where descriptors are shared with the program, that
// may close this one and get its number for a file of its own, which is then left alone.
class StatusFile {
 public:
  explicit StatusFile(const std::string& path);
  ~StatusFile();
  StatusFile(const StatusFile&) = delete;
  StatusFile& operator=(const StatusFile&) = delete;

  // Empty if it is gone.
  std::string read() const;

 private:
  std::pair<dev_t, ino_t> identify() const;
  bool is_ours() const { return file_ >= 0 && identify() == identity_; }

  int file_;
  std::pair<dev_t, ino_t> identity_;
};

class ThreadProbe {
 public:
  ThreadProbe(pid_t process, Int thread);
  ~ThreadProbe();
  ThreadProbe(const ThreadProbe&) = delete;
  ThreadProbe& operator=(const ThreadProbe&) = delete;

  ThreadLook look();
  // Has the kernel copy its stack after each `period` that it runs, from the first call on.
  void take_stacks(Ns period, const std::function<void(const RunningStack&)>& visit);

 private:
  Int thread_;
  StatusFile times_;
  bool has_calls_;
  StatusFile place_;  // `syscall`, or `stat` where there is none
  std::string last_times_;
  Ns last_without_core_ = -1;
  void* ring_ = nullptr;
  bool tried_ring_ = false;
};

}  // namespace streamcheck::injection

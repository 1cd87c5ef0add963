#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>

namespace streamcheck::injection {

// Detached, and deaf to the program's signals. Throws if it cannot start.
void start_thread(const char* name, void* (*body)(void*), void* argument);

// A background thread that runs a job now and then. It takes none of the program's signals, is
// never joined, and whoever waits for it has a deadline: a job that is stuck cannot hang the
// program. The object must never be destroyed.
class Worker {
 public:
  using Duration = std::chrono::milliseconds;
  // The job is told whether this run is its last.
  Worker(const char* name, Duration period, std::function<void(bool last)> job);

  // Has the job run once more, from its beginning, and waits. False if the deadline passed first.
  bool run_now(Duration deadline) { return request(false, deadline); }
  // The same, after which it never runs again.
  bool finish(Duration deadline) { return request(true, deadline); }
  // From after the next run.
  void set_period(Duration period) { period_ = period; }

 private:
  bool request(bool last, Duration deadline);
  void loop();

  std::atomic<Duration> period_;
  std::function<void(bool)> job_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t requested_ = 1;
  std::uint64_t served_ = 0;
  bool last_requested_ = false;
  bool finished_ = false;
};

}  // namespace streamcheck::injection

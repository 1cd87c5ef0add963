#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "injection/output/trace_file.h"
#include "injection/samples/sampler.h"
#include "injection/support/worker.h"

namespace streamcheck::injection {

// A process's link to CUPTI, and the two threads that fill its files. Flushing CUPTI has a thread
// of its own because it can block for as long as the driver does, and host calls must still be
// saved. It must never be destroyed.
//
// A recording is begin_file(), start(), and then either stop() and end_file() or the two finishes.
class Recorder {
 public:
  // Subscribing to callbacks crashes a program that is already busy, so an `unprepared` one is
  // recorded from activity records alone. It does not throw if CUPTI fails: see check().
  Recorder(bool unprepared, std::function<void(bool on)> on_profiler_call);

  // Throws if CUPTI did not start, or cannot be used any more.
  void check() const;

  // `late` if the program may have used the GPU before start().
  void begin_file(std::string_view pattern, bool late);
  void start();
  void stop();
  // Waits a little for the work in flight, and writes the end marker.
  void end_file();
  Int file_size() {
    const auto open = file();
    return open ? open->size() : 0;
  }

  // At exit, while CUPTI is still alive: saves what it holds and writes the end marker.
  void finish_gpu_work();
  // After the program's global destructors: saves the calls that those made.
  void finish();

 private:
  std::shared_ptr<TraceFile> file();
  void flush(bool last);
  void write(bool last);
  bool drain();
  void save(bool flushed);

  bool unprepared_;
  bool late_ = false;
  Cupti cupti_;
  std::string problem_;
  std::optional<HostCalls> host_calls_;
  std::optional<Sampler> sampler_;
  std::atomic<bool> flushing_{false};
  std::atomic<bool> flush_failed_{false};
  std::atomic<Stage> stage_{Stage::kRunning};
  std::uint64_t buffers_awaited_ =
      0;  // those up to this one were lent before the last window closed
  std::mutex file_mutex_;
  std::shared_ptr<TraceFile> file_;
  std::optional<Worker> flush_thread_;
  std::optional<Worker> write_thread_;
};

}  // namespace streamcheck::injection

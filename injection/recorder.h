#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "injection/activity_decoder.h"
#include "injection/host_calls.h"
#include "injection/worker.h"

namespace streamcheck::injection {

// One process's recording: its file, and the two threads that fill it. Flushing CUPTI has a thread
// of its own because it can block for as long as the driver does, and host calls must still be
// saved.
class Recorder {
 public:
  // Claims the file, or throws. If CUPTI does not start, the file says why.
  Recorder();

  // At exit, while CUPTI is still alive: saves what it holds and writes the end marker.
  void finish_gpu_work();
  // After the program's global destructors: saves the calls that those made.
  void finish();

 private:
  void start_cupti();
  void flush_before_context_ends();
  void write(bool last);
  void write_header(TraceWriter& writer);
  void write_batch(const Batch& batch, TraceWriter& writer);

  std::filesystem::path path_;
  Ns origin_;
  MaybeInt rank_;
  std::vector<std::pair<std::string, std::string>> settings_;
  Cupti cupti_;
  std::optional<HostCalls> host_calls_;
  std::atomic<bool> complete_{false};

  // The writer thread's alone.
  std::optional<TraceWriter> writer_;
  std::optional<ActivityDecoder> decoder_;
  bool write_failed_ = false;
  bool had_open_calls_ = false;

  std::optional<Worker> flush_thread_;
  std::optional<Worker> write_thread_;
};

// One line on the program's stderr, for what cannot be said in the file.
void complain(const std::string& message);

}  // namespace streamcheck::injection

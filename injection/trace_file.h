#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "injection/activity_decoder.h"
#include "injection/host_calls.h"

namespace streamcheck::injection {

// One file that this process records into. Once made, only the writer thread writes it.
class TraceFile {
 public:
  // Claims the name, or throws. Where it is taken, the process id is added to it.
  // `host_calls` is null where there are no callbacks.
  TraceFile(std::string_view pattern, const Cupti& cupti, HostCalls* host_calls);

  // With `complete`, also the end marker.
  void write(const std::vector<Batch>& batches, FilledBuffers filled, bool complete);
  // True while a reader keeps so much from being committed that it should be given no more.
  bool backed_up() const { return backed_up_; }
  // As of the last commit. For any thread.
  std::uintmax_t size() const { return size_; }

 private:
  void commit(bool last);
  void write_header(TraceWriter& writer);
  void write_batch(const Batch& batch, TraceWriter& writer);

  std::filesystem::path path_;
  const Cupti& cupti_;
  HostCalls* host_calls_;
  Ns origin_;
  MaybeInt rank_;
  std::vector<std::pair<std::string, std::string>> settings_;
  std::optional<TraceWriter> writer_;
  std::optional<ActivityDecoder> decoder_;
  bool failed_ = false;
  bool backed_up_ = false;
  bool had_open_calls_ = false;
  std::atomic<std::uintmax_t> size_{0};
};

// One line on the program's stderr, for what cannot be said in the file.
void complain(const std::string& message);

}  // namespace streamcheck::injection

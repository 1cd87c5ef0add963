#include "injection/recorder.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "injection/clock.h"
#include "injection/guarded.h"
#include "trace/output_name.h"

namespace streamcheck::injection {
namespace {

using namespace std::chrono_literals;

// A record that is held back needs a flush and two writes, which is well under half a second.
constexpr auto kFlushPeriod = 100ms;
constexpr auto kWritePeriod = 100ms;
// Far longer than either needs, unless it is stuck.
constexpr auto kFlushDeadline = 3s;
constexpr auto kWriteDeadline = 10s;

// Traces get shared, so the rest of the environment stays out of them.
constexpr std::array kStoredSettings{"CUDA_LAUNCH_BLOCKING", "CUDA_DEVICE_MAX_CONNECTIONS",
                                     "CUDA_MODULE_LOADING", "CUDA_SCALE_LAUNCH_QUEUES"};

// As torchrun, Open MPI, MPICH or Slurm gives it.
MaybeInt rank_in_job() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const char* value = std::getenv(name);
    Int rank = 0;
    if (value != nullptr &&
        std::from_chars(value, value + std::strlen(value), rank).ec == std::errc())
      return rank;
  }
  return std::nullopt;
}

// Where the name is taken, as by another process of the same job, the process id is added to it.
std::filesystem::path claim_output() {
  const char* given = std::getenv("STREAMCHECK_OUTPUT");
  const std::string_view pattern =
      given != nullptr && *given != '\0' ? given : kDefaultOutputPattern;
  // Absolute, since the program may change its folder.
  std::filesystem::path path = std::filesystem::absolute(expand_output_pattern(pattern));
  const std::string extension = path.extension();
  while (!claim_file(path)) {
    path.replace_filename(path.stem().string() + "." + std::to_string(getpid()) + extension);
    if (extension.empty()) path += "+";  // or the stem would drop the id again
  }
  return path;
}

}  // namespace

void complain(const std::string& message) {
  const std::string line = "streamcheck: " + message + "\n";
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), line.size());
}

Recorder::Recorder() : path_(claim_output()), origin_(now()), rank_(rank_in_job()) {
  for (const char* name : kStoredSettings) {
    if (const char* value = std::getenv(name)) settings_.emplace_back(name, value);
  }
  try {
    start_cupti();
  } catch (const std::exception& error) {
    ThreadLog::current()->add(
        Problem{std::string("the recorder could not start: ") + error.what()});
    cupti_.version = 0;
  }
  // CUPTI may hold pointers into this object by now, so nothing below may throw it away.
  guarded([&] {
    write_thread_.emplace("streamcheck-db", kWritePeriod, [this](bool last) { write(last); });
  });
}

void Recorder::start_cupti() {
  cupti_ = load_cupti();
  host_calls_.emplace(cupti_, [this] { flush_before_context_ends(); });
  // First, since it is what tells us that another tool is here, whose buffers we must not take.
  host_calls_->subscribe();
  start_activity(cupti_);
  // Only the last flush is forced: it hands over unfinished records, which then never come again.
  flush_thread_.emplace("streamcheck-gpu", kFlushPeriod, [this](bool last) {
    cupti_.flush(last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    note_flush();
  });
}

void Recorder::flush_before_context_ends() {
  if (flush_thread_) flush_thread_->run_now(kFlushDeadline);
}

void Recorder::finish_gpu_work() {
  if (flush_thread_ && !flush_thread_->finish(kFlushDeadline)) {
    ThreadLog::current()->add(Problem{"CUPTI did not hand over its last records in time"});
  } else {
    complete_ = true;
  }
  if (write_thread_ && !write_thread_->run_now(kWriteDeadline)) write_thread_->finish(0s);
}

void Recorder::finish() {
  if (write_thread_) write_thread_->finish(kFlushDeadline);
}

void Recorder::write(bool last) {
  // Read first: the marker may only cover what this run then takes.
  const bool complete = complete_;
  // Taken even when they cannot be written, so that memory stays bounded.
  const std::vector<Batch> batches = ThreadLog::drain_all(last || complete);
  FilledBuffers filled = take_filled_buffers();
  if (write_failed_) return;
  try {
    if (!writer_) write_header(writer_.emplace(path_));
    if (!decoder_) decoder_.emplace(cupti_, origin_, *writer_);
    if (host_calls_) host_calls_->write_stacks(*writer_);
    if (std::exchange(had_open_calls_, std::ranges::any_of(batches, [](const Batch& batch) {
                        return batch.open.has_value();
                      }))) {
      writer_->clear_open_calls();
    }
    for (const Batch& batch : batches) write_batch(batch, *writer_);
    decoder_->write(std::move(filled));
    if (const Int failed = failed_records.exchange(0); failed > 0) {
      writer_->add(
          LossRow{.what = "records or buffers that there was no room for", .count = failed});
    }
    if (complete) writer_->mark_complete(0);
    writer_->commit();
  } catch (const SqliteError& error) {
    if (error.busy()) return;  // someone is reading the file; the rows wait for the next commit
    write_failed_ = true;
    decoder_.reset();
    writer_.reset();
    complain("recording stopped: cannot write " + path_.string() + ": " + error.what());
  }
}

void Recorder::write_header(TraceWriter& writer) {
  writer.add(ProcessRow{.pid = getpid(),
                        .command = program_invocation_name,
                        .rank = rank_,
                        .origin = origin_,
                        .cupti_version = cupti_.version});
  for (const auto& [name, value] : settings_) writer.add(SettingRow{.name = name, .value = value});
}

void Recorder::write_batch(const Batch& batch, TraceWriter& writer) {
  if (host_calls_) host_calls_->write(batch, origin_, writer);
  for (const Note& note : batch.notes) {
    std::visit(
        [&]<class Kind>(const Kind& noted) {
          if constexpr (std::is_same_v<Kind, RangeRecord>) {
            writer.add(RangeRow{.thread = batch.thread,
                                .start = noted.start - origin_,
                                .duration = noted.end - noted.start,
                                .name = noted.name});
          } else if constexpr (std::is_same_v<Kind, OverheadRow>) {
            writer.add(
                OverheadRow{0, batch.thread, noted.start - origin_, noted.duration, noted.kind});
          } else if constexpr (std::is_same_v<Kind, Problem>) {
            writer.add(ProblemRow{.message = noted.message});
          } else {
            writer.add(noted);
          }
        },
        note);
  }
  if (batch.lost > 0) {
    writer.add(LossRow{.what = "host records dropped because the writer fell behind",
                       .count = batch.lost});
  }
}

}  // namespace streamcheck::injection

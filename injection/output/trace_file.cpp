#include "injection/output/trace_file.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <limits>

#include "base/system.h"
#include "frameworks/library.h"
#include "injection/log/process_facts.h"
#include "injection/support/guarded.h"
#include "protocol/output_name.h"

namespace streamcheck::injection {
namespace {

// How long a write waits for someone else who has the file. Any but the last can leave its rows to
// the next; the last holds up the program's exit, and is long enough for most reports to load.
constexpr std::chrono::milliseconds kPatience(50);
constexpr std::chrono::milliseconds kLastPatience(6000);
constexpr Int kMostUncommitted = Int{16} << 20;

// Traces get shared, so the rest of the environment stays out of them.
constexpr std::array kStoredSettings{"CUDA_LAUNCH_BLOCKING", "CUDA_DEVICE_MAX_CONNECTIONS",
                                     "CUDA_MODULE_LOADING", "CUDA_SCALE_LAUNCH_QUEUES"};

std::filesystem::path claim_output(std::string_view pattern) {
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

TraceFile::TraceFile(std::string_view pattern, const Cupti& cupti, HostCalls* host_calls, bool late)
    : path_(claim_output(pattern)),
      cupti_(cupti),
      host_calls_(host_calls),
      clock_(TraceClock::read()),
      late_(late) {
  for (const Launcher& launcher : known_launchers()) {
    const std::string_view value = environment_variable(launcher.rank);
    if (Int rank = 0; std::from_chars(value.begin(), value.end(), rank).ec == std::errc()) {
      rank_ = rank;
      if (const char* ranks = std::getenv(launcher.ranks))
        settings_.emplace_back(kRanksSetting, ranks);
      break;
    }
  }
  for (const char* name : kStoredSettings) {
    if (const char* value = std::getenv(name)) settings_.emplace_back(name, value);
  }
}

void TraceFile::write(const std::function<Records()>& take, Stage stage) {
  if (failed_) {
    take();  // so that memory stays bounded
    return;
  }
  try {
    if (!writer_) writer_.emplace(path_).never_wait_between_commits();
    if (!try_write(take, stage) && stage != Stage::kRunning)
      throw Error("another program has it locked");
  } catch (const Error& error) {
    failed_ = true;
    decoder_.reset();
    edges_.reset();
    writer_.reset();
    complain("recording stopped: cannot write " + path_.string() + ": " + error.what());
  }
}

// Records that are not taken wait in their queues, which count what they have no room for.
bool TraceFile::try_write(const std::function<Records()>& take, Stage stage) {
  const bool running = stage == Stage::kRunning;
  const auto patience = running ? kPatience : kLastPatience;
  if (!writer_->try_begin(patience)) return false;
  if (!running || writer_->size() - size_ < kMostUncommitted) add(take(), stage);
  const Int size = writer_->size();
  if (!writer_->try_commit(patience)) return false;
  size_ = size;
  return true;
}

void TraceFile::add(Records records, Stage stage) {
  if (!decoder_) {
    // Only now, with the lock held: someone else may have taken the file as soon as it had tables.
    write_header(*writer_);
    decoder_.emplace(cupti_, clock_, edges_.emplace(*writer_), *writer_);
  }
  follow_clock();
  for (const RangeRecord& range : records.open_ranges) clock_.hold(range.start);
  for (const Batch& batch : records.batches) {
    if (batch.open) clock_.hold(batch.open->start);
  }
  if (host_calls_ != nullptr) host_calls_->write_stacks(*writer_);
  const bool has_open_calls = std::ranges::any_of(
      records.batches, [](const Batch& batch) { return batch.open.has_value(); });
  if (std::exchange(had_open_calls_, has_open_calls)) writer_->clear_open_calls();
  for (const Batch& batch : records.batches) write_batch(batch, *writer_);
  ranges_.write(records.batches, std::move(records.open_ranges), clock_, edges_->span(), *writer_);
  decoder_->write(std::move(records.filled), stage != Stage::kRunning);
  edges_->settle();
  write_new_facts(*writer_);
  if (const Int failed = failed_records.exchange(0); failed > 0)
    writer_->add(LossRow{.what = "records or buffers that there was no room for", .count = failed});
  if (stage == Stage::kComplete) writer_->mark_complete(0);
}

void TraceFile::follow_clock() {
  // Read first, so that the check covers them.
  const Ns opened = opened_;
  const Ns closed = closed_;
  const TraceClock::Reading now = TraceClock::read();
  if (const std::optional<Ns> step = clock_.check(now)) {
    writer_->add(ProblemRow{
        .message = "the system's clock was set " + std::string(*step > 0 ? "forward" : "back") +
                   " by " + std::to_string(std::abs(*step) / kMillisecond) + " ms, about " +
                   std::to_string(clock_(now.wall) / kMillisecond) +
                   " ms into the recording. The step is taken out, but times "
                   "close to it may be wrong."});
  }
  RecordedSpan span = edges_->span();
  constexpr Ns kNotYet = std::numeric_limits<Ns>::max();
  if (late_ && span.opened.value_or(kNotYet) == kNotYet)
    span.opened = opened != 0 ? clock_(opened) : kNotYet;
  if (closed != 0 && !span.closed) span.closed = clock_(closed);
  edges_->set_span(span);
}

void TraceFile::write_header(TraceWriter& writer) {
  if (host_calls_ != nullptr) host_calls_->begin_file();
  writer.add(ProcessRow{.pid = getpid(),
                        .command = program_invocation_name,
                        .rank = rank_,
                        .origin = clock_.origin(),
                        .cupti_version = cupti_.version});
  for (const auto& [name, value] : settings_) writer.add(SettingRow{.name = name, .value = value});
  write_all_facts(writer);
}

void TraceFile::write_batch(const Batch& batch, TraceWriter& writer) {
  if (host_calls_ != nullptr) host_calls_->write(batch, clock_, *edges_, writer);
  if (!batch.calls.empty()) thread_names_.look_up(batch.thread);
  for (const Note& note : batch.notes) {
    std::visit(
        [&]<class Kind>(const Kind& noted) {
          if constexpr (std::is_same_v<Kind, OverheadRow>) {
            writer.add(
                OverheadRow{0, batch.thread, clock_(noted.start), noted.duration, noted.kind});
          } else if constexpr (std::is_same_v<Kind, AllocationRow> ||
                               std::is_same_v<Kind, WatchRow>) {
            Kind row = noted;
            if (row.start != 0) row.start = clock_(row.start);
            writer.add(row);
          } else if constexpr (std::is_same_v<Kind, SampleRow> ||
                               std::is_same_v<Kind, CollectiveRow>) {
            Kind row = noted;
            row.start = clock_(row.start);
            if (!edges_->span().opens_after(row.start)) writer.add(row);
          } else if constexpr (std::is_same_v<Kind, std::unique_ptr<SampleFrame>>) {
            SampleFrameRow row = noted->row;
            row.function = noted->function;
            row.file = noted->file;
            writer.add(row);
          } else if constexpr (std::is_same_v<Kind, OperandRows>) {
            for (const OperandRow& row : noted) writer.add(row);
          } else if constexpr (std::is_same_v<Kind, Problem>) {
            writer.add(ProblemRow{.message = noted.message});
          } else if constexpr (!std::is_same_v<Kind, RangeRecord>) {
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

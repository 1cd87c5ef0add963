#include "injection/recorder.h"

#include <thread>
#include <utility>

#include "base/error.h"
#include "injection/activity/activity.h"
#include "injection/nvtx/nvtx_ranges.h"
#include "protocol/control.h"

namespace streamcheck::injection {
namespace {

using namespace std::chrono_literals;

// A record that is held back needs a flush and two writes, which is well under half a second.
constexpr auto kFlushPeriod = 100ms;
constexpr auto kWritePeriod = 100ms;
// Far longer than either needs, unless it is stuck.
constexpr auto kFlushDeadline = 3s;
constexpr auto kWriteDeadline = 10s;
// How long a window that has closed waits for the work that was issued in it.
constexpr auto kDrainDeadline = 2s;
constexpr auto kDrainPeriod = 5ms;

}  // namespace

Recorder::Recorder(bool unprepared, std::function<void(bool)> on_profiler_call)
    : unprepared_(unprepared) {
  try {
    cupti_ = load_cupti();
    if (!unprepared) {
      host_calls_.emplace(
          cupti_, /*traces_nodes=*/!records_graphs_whole(),
          [this] {
            if (flushing_) flush_thread_->run_now(kFlushDeadline);
          },
          std::move(on_profiler_call));
      // First, since it is what tells us that another tool is here, whose buffers we must not take.
      host_calls_->subscribe();
    }
    cupti_.check_clock(/*may_replace=*/!unprepared);
    prepare_activity(cupti_);
    flush_thread_.emplace("streamcheck-gpu", kFlushPeriod, [this](bool last) { flush(last); });
  } catch (const std::exception& error) {
    problem_ = std::string("the recorder could not start: ") + error.what();
    cupti_.version = 0;
  }
}

void Recorder::check() const {
  if (!problem_.empty()) throw Error(problem_);
  cupti_.check_clock(/*may_replace=*/!unprepared_);
}

void Recorder::begin_file(std::string_view pattern, bool late) {
  late_ = late;
  auto made =
      std::make_shared<TraceFile>(pattern, cupti_, host_calls_ ? &*host_calls_ : nullptr, late);
  if (write_thread_) write_thread_->run_now(kWriteDeadline);  // drops what is left from before
  stage_ = Stage::kRunning;
  {
    const std::scoped_lock lock(file_mutex_);
    file_ = std::move(made);
  }
  // A run that began without the file must end before anything is recorded for it.
  if (write_thread_) write_thread_->run_now(kWriteDeadline);
  if (!problem_.empty()) ThreadLog::current()->add(Problem{problem_});
  if (!write_thread_)
    write_thread_.emplace("streamcheck-db", kWritePeriod, [this](bool last) { write(last); });
}

void Recorder::start() {
  if (!problem_.empty()) return;
  check();
  if (unprepared_ && !can_record_events(cupti_))
    ThreadLog::current()->add(SettingRow{.name = kCaptureEvents, .value = "none"});
  if (late_)
    ThreadLog::current()->add(
        SettingRow{.name = kCaptureStart, .value = unprepared_ ? kAttached : "late"});
  if (records_graphs_whole())
    ThreadLog::current()->add(SettingRow{.name = kGraphsSetting, .value = "whole"});
  if (host_calls_) host_calls_->hear_all_calls();
  lend_buffers(cupti_);
  // So that this window's records go into new buffers, which can be read while CUPTI holds them.
  if (last_buffer_lent() > 0) {
    flushing_ = true;
    flush_thread_->run_now(kFlushDeadline);
    flushing_ = false;
  }
  // In this order, and the other way round in stop(), so that every call that we see has its work.
  if (late_) file()->open_late();
  start_activity(cupti_, late_, /*with_calls=*/unprepared_);
  flushing_ = true;
  keep_nvtx_ranges(true);
  if (!host_calls_) return;
  host_calls_->listen(true);
  if (environment_variable(kSamplesVariable) == "0") return;
  if (!sampler_) sampler_.emplace(host_calls_->stacks());
  sampler_->start();
}

void Recorder::stop() {
  if (!problem_.empty()) return;
  file()->close_early();
  if (host_calls_) host_calls_->listen(false);
  if (sampler_) sampler_->stop();
  stop_activity(cupti_, /*with_calls=*/unprepared_);
  ThreadLog::current()->add(SettingRow{.name = kCaptureEnd, .value = "early"});
}

void Recorder::end_file() {
  save(!flushing_ || drain());
  doubt_lent_buffers();
  keep_nvtx_ranges(false);
  const std::scoped_lock lock(file_mutex_);
  file_.reset();
}

// A buffer that outlasts the wait is left to CUPTI: the writer has taken what was ready in it (see
// held_records.h), and no later window waits for it again.
bool Recorder::drain() {
  const auto deadline = std::chrono::steady_clock::now() + kDrainDeadline;
  bool flushed = flush_thread_->run_now(kFlushDeadline);
  const std::uint64_t last = last_buffer_lent();
  const std::uint64_t first = std::exchange(buffers_awaited_, last) + 1;
  while (flushed && cupti_holds_buffers(first, last) &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kDrainPeriod);
    flushed = flush_thread_->run_now(kFlushDeadline);
  }
  flushing_ = false;
  if (flushed && cupti_holds_buffers(first, last)) {
    ThreadLog::current()->add(
        Problem{"GPU work was still running two seconds after the window closed; its record, and "
                "some behind it, are missing"});
  }
  return flushed;
}

void Recorder::finish_gpu_work() {
  if (sampler_) sampler_->stop();
  save(!flush_thread_ || flush_thread_->finish(kFlushDeadline));
}

void Recorder::finish() {
  if (write_thread_) write_thread_->finish(kFlushDeadline);
}

std::shared_ptr<TraceFile> Recorder::file() {
  const std::scoped_lock lock(file_mutex_);
  return file_;
}

// Only the last flush is forced: it hands over unfinished records, which then never come again.
void Recorder::flush(bool last) {
  if (!flushing_) return;
  flush_failed_ = cupti_has_stopped ||
                  cupti_.flush(last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0) != CUPTI_SUCCESS;
  note_flush();
  if (!last) stock_buffers();
}

void Recorder::save(bool flushed) {
  const bool whole = flushed && !flush_failed_;
  if (!whole) ThreadLog::current()->add(Problem{"CUPTI did not hand over its last records"});
  stage_ = whole ? Stage::kComplete : Stage::kCutShort;
  if (write_thread_ && !write_thread_->run_now(kWriteDeadline)) write_thread_->finish(0s);
}

void Recorder::write(bool last) {
  // Read first: the file and the marker may only cover what this run then takes.
  const std::shared_ptr<TraceFile> open = file();
  const Stage stage = stage_;
  const auto take = [&] {
    return Records{.open_ranges = open ? open_nvtx_ranges() : std::vector<RangeRecord>(),
                   .batches = ThreadLog::drain_all(last || stage != Stage::kRunning),
                   .filled = take_filled_buffers()};
  };
  if (open) {
    open->write(take, stage);
  } else {
    take();  // so that memory stays bounded
  }
}

}  // namespace streamcheck::injection

// Launches, copies and waits.

#include <atomic>
#include <cstring>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/system.h"
#include "intervene/checks/hashes.h"
#include "intervene/checks/watch.h"
#include "intervene/core/orders.h"
#include "intervene/core/streams.h"
#include "intervene/fixes/calls.h"
#include "intervene/fixes/pins.h"

namespace streamcheck::intervene {
namespace {

// Counts a launch, a copy or a memset, and reads the clock if the plan marks it.
class Issue {
 public:
  Issue() : number_(count(&Tally::issues)) { pass(mark_before(number_)); }
  ~Issue() {
    pass(mark_after(number_));
    if (plan().duty == Duty::kSurvey) add_entry(wall_clock());
  }
  Issue(const Issue&) = delete;
  Issue& operator=(const Issue&) = delete;

 private:
  static void pass(Int point) {
    const std::vector<Int>& marks = plan().marks;
    for (std::size_t i = 0; i < marks.size(); ++i) {
      if (marks[i] != point || is_capturing()) continue;
      drain();
      note_mark(i);
    }
  }

  Int number_;
};

// For that stream, or with null for all.
void note_wait_left_out(CUstream stream) {
  count(&Tally::changed_calls);
  watch_wait_left_out();
  owe_wait(stream);
}

// An upload whose source the program may reuse at once.
struct Upload {
  CUdeviceptr to = 0;
  HostSide from{};
  // The driver takes a small pageable source whole. A larger one goes through a pinned block.
  std::vector<char> small{};
  void* staging = nullptr;

  bool take_bytes() {
    if (memory_at(from.first) == Memory::kPinned && !is_pinned_by_us(from.span())) return true;
    if (std::cmp_less(from.width, kLeastPinnedBytes)) {
      small.assign(from.first, from.first + from.width);
      from.first = small.data();
      return true;
    }
    if (take_block({.pinned = true}, from.width, &staging) != CUDA_SUCCESS) return false;
    from.first = static_cast<char*>(std::memcpy(staging, from.first, from.width));
    return true;
  }

  CUresult issue(CUstream stream) const {
    const CUresult result = DRIVER(cuMemcpyHtoDAsync)(to, from.first, from.width, stream);
    if (staging != nullptr) {
      const Event done = record_event(stream);
      if (!done) DRIVER(cuStreamSynchronize)(stream);
      keep_block(staging, done ? Fence{done} : Fence());
    } else if (small.empty()) {
      watch_copy(from, stream);
      watch_wait_left_out();
    }
    return result;
  }
};

// A blocking upload belongs on the stream of the work that reads it, and only its thread's next
// call tells which that is. Any other call first makes it as it was.
class Deferred {
 public:
  void add(Upload upload) {
    const std::scoped_lock lock(mutex_);
    uploads_.push_back({std::move(upload), std::this_thread::get_id(), current_context()});
    any_ = true;
  }
  // With no stream, or from another thread, it waits as the blocking copies would have.
  void issue(CUstream stream) {
    if (!any_) return;
    const std::scoped_lock lock(mutex_);
    for (const auto& [upload, thread, context] : uploads_) {
      if (stream != nullptr && thread == std::this_thread::get_id() &&
          context == current_context()) {
        keep(upload.issue(stream));
        continue;
      }
      const ContextScope scope(context);
      keep(upload.issue(CU_STREAM_LEGACY));
      DRIVER(cuStreamSynchronize)(CU_STREAM_LEGACY);
      watch_wait_made(CU_STREAM_LEGACY);
    }
    uploads_.clear();
    any_ = false;
  }

  // The error that such an upload could not return itself, or else `result`.
  CUresult error_or(CUresult result) {
    return error_ != CUDA_SUCCESS && result == CUDA_SUCCESS ? error_.exchange(CUDA_SUCCESS)
                                                            : result;
  }

 private:
  void keep(CUresult result) {
    if (result != CUDA_SUCCESS) error_ = result;
  }

  struct Entry {
    Upload upload;
    std::thread::id thread;
    CUcontext context;
  };
  std::mutex mutex_;
  std::vector<Entry> uploads_;
  std::atomic<bool> any_{false};
  std::atomic<CUresult> error_{CUDA_SUCCESS};
};

CUstream stream_for(CallKind kind, CUstream given) {
  if (given != CU_STREAM_LEGACY) return given;
  CUstream other = applies(Action::kOwnStream, kind) ? side_stream() : nullptr;
  if (applies(Action::kThreadStream, kind)) other = CU_STREAM_PER_THREAD;
  if (other == nullptr) return given;
  count(&Tally::changed_calls);
  return other;
}

bool keeps_streams() { return !plan().rules.empty() || !plan().folder.empty(); }

// Returns the stream on which the copy may still be under way, or null if it has ended.
CUstream issue_copy(const CopyCall& call, Make<> make, MakeOn make_on, CUresult& result) {
  const CallKind kind = call.blocking ? CallKind::kCopy : CallKind::kCopyAsync;
  const bool has_host = !call.host.is_empty();
  const bool is_large =
      has_host && std::cmp_greater_equal(call.host.span().size(), kLeastPinnedBytes);
  const bool pinned_here = is_large && applies(Action::kPin, kind) && pin(call.host.span());
  // Pageable memory makes the call return only when the host's side is done with.
  bool must_end = has_host && !pinned_here && is_pinned_by_us(call.host.span());
  CUstream stream = stream_for(kind, call.stream);
  bool blocks = call.blocking;
  if (blocks && has_host && call.host.written && !is_capturing() && applies(Action::kAsync, kind)) {
    if (CUstream last = last_stream()) stream = last;
    blocks = false;
    must_end = must_end || memory_at(call.host.first) == Memory::kPageable;
  }
  the<Deferred>().issue(blocks ? nullptr : stream);
  const bool as_given = stream == call.stream && blocks == call.blocking;
  result = as_given ? make() : make_on(stream);
  if (result != CUDA_SUCCESS) return nullptr;
  if (keeps_streams()) note_use(stream);
  if (pinned_here) count(&Tally::changed_calls);
  if (blocks || (must_end && !is_capturing())) {
    if (blocks != call.blocking) note_wait_left_out(stream);
    if (!as_given || !blocks) result = DRIVER(cuStreamSynchronize)(stream);
    watch_wait_made(stream);
    return nullptr;
  }
  if (has_host) watch_copy(call.host, stream);
  if (pinned_here || call.blocking) note_wait_left_out(stream);
  return stream;
}

}  // namespace

void settle() { the<Deferred>().issue(nullptr); }

CUresult put_in_stream(CallKind kind, CUstream stream, Make<> make, MakeOn make_on) {
  const bool is_work =
      kind == CallKind::kLaunch || kind == CallKind::kGraphLaunch || kind == CallKind::kMemset;
  std::optional<Issue> issue;
  if (is_work) issue.emplace();
  if (!keeps_streams()) return make();
  CUstream chosen = stream_for(kind, stream);
  the<Deferred>().issue(is_work ? chosen : nullptr);
  if (applies(Action::kRaisePriority, kind) && raise_priority(chosen)) count(&Tally::changed_calls);
  const CUresult result = chosen == stream ? make() : make_on(chosen);
  if (result == CUDA_SUCCESS && is_work) note_use(chosen);
  return the<Deferred>().error_or(result);
}

bool looks_at_copies() { return !plan().rules.empty() || plan().duty == Duty::kHash; }

CUresult copy(const CopyCall& call, Make<> make, MakeOn make_on) {
  const Issue issue;
  if (call.upload_to != 0 && !call.host.is_empty() && !is_capturing()) {
    Upload upload{call.upload_to, call.host};
    if (call.blocking && applies(Action::kAsync, CallKind::kCopy) && upload.take_bytes()) {
      the<Deferred>().add(std::move(upload));
      count(&Tally::changed_calls);
      watch_wait_left_out();
      return CUDA_SUCCESS;
    }
    if (!call.blocking && std::cmp_greater_equal(call.host.width, kLeastPinnedBytes) &&
        applies(Action::kStage, CallKind::kCopyAsync) &&
        memory_at(call.host.first) == Memory::kPageable && upload.take_bytes()) {
      CUstream stream = stream_for(CallKind::kCopyAsync, call.stream);
      the<Deferred>().issue(stream);
      const CUresult result = upload.issue(stream);
      note_use(stream);
      count(&Tally::changed_calls);
      return result;
    }
  }
  CUresult result = CUDA_SUCCESS;
  CUstream stream = issue_copy(call, make, make_on, result);
  if (result == CUDA_SUCCESS && plan().duty == Duty::kHash && call.host.written &&
      !call.host.is_empty())
    hash_download(call.host, stream);
  return result;
}

CUresult wait(CallKind kind, CUstream stream, CUevent event, Make<> make) {
  if (applies(Action::kSkip, kind)) {
    note_wait_left_out(stream);
    return CUDA_SUCCESS;
  }
  settle();
  CUstream other = stream != nullptr ? stream_for(kind, stream) : nullptr;
  if (applies(Action::kNarrow, kind)) other = last_stream();
  CUresult result = CUDA_SUCCESS;
  if (other == stream) {
    result = make();
  } else if (kind == CallKind::kStreamQuery) {
    result = DRIVER(cuStreamQuery)(other);
  } else {
    note_wait_left_out(stream);
    result = DRIVER(cuStreamSynchronize)(other);
  }
  if (result == CUDA_SUCCESS) watch_wait_made(other != nullptr ? static_cast<void*>(other) : event);
  return the<Deferred>().error_or(result);
}

// It would fail where the sync before it was left out.
CUresult read_timer(CUevent start, CUevent end, Make<> make) {
  const CUresult result = make();
  if (result != CUDA_ERROR_NOT_READY || plan().rules.empty()) return result;
  for (CUevent event : {start, end}) DRIVER(cuEventSynchronize)(event);
  watch_wait_made(end);
  return make();
}

}  // namespace streamcheck::intervene

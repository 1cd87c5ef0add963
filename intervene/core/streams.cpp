#include "intervene/core/streams.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "intervene/core/orders.h"

namespace streamcheck::intervene {
namespace {

struct Context {
  CUstream side = nullptr;
  // An event on the default stream would be a barrier. One on an idle blocking stream also comes
  // after the default stream's work, and holds nothing back.
  CUstream witness = nullptr;
};

struct Streams {
  std::mutex mutex;
  std::map<CUcontext, Context> contexts;
  std::map<CUstream, CUcontext> programs;
  std::set<CUstream> raised;
  std::set<std::pair<CUcontext, CUstream>> owed;
  // Work that no handle leads to: that of destroyed streams, and of threads' own default streams.
  std::vector<Event> loose_ends;
  std::map<std::pair<std::thread::id, CUcontext>, Event> per_thread;
  std::atomic<int> captures{0};
};

struct LastUse {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
};
constinit thread_local LastUse last_use;

// The caller holds the lock, and has made the context current.
CUstream made_once(CUstream& stream) {
  if (stream == nullptr) DRIVER(cuStreamCreate)(&stream, CU_STREAM_DEFAULT);
  return stream;
}

bool is_default(CUstream stream) {
  return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

void make_owed_waits() {
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  for (const auto& [context, stream] : std::exchange(all.owed, {})) {
    const ContextScope scope(context);
    stream != nullptr ? DRIVER(cuStreamSynchronize)(stream) : DRIVER(cuCtxSynchronize)();
  }
}

}  // namespace

void note_stream_made(CUstream stream) {
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  all.programs[stream] = current_context();
}

void note_stream_ends(CUstream stream) {
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  all.raised.erase(stream);
  const auto known = all.programs.extract(stream);
  // Its handle ends here, but its work goes on.
  if (known && all.owed.erase({known.mapped(), stream}) > 0)
    all.owed.emplace(known.mapped(), nullptr);
  if (!known || !plan_has(Action::kReuse)) return;
  const ContextScope scope(known.mapped());
  if (!is_capturing()) std::erase_if(all.loose_ends, has_happened);
  if (Event end = record_event(stream)) all.loose_ends.push_back(std::move(end));
}

void note_use(CUstream stream) {
  CUcontext context = current_context();
  const bool is_known = std::exchange(last_use, {context, stream}).context == context;
  const bool is_loose = stream == CU_STREAM_PER_THREAD && plan_has(Action::kReuse);
  if (context == nullptr || (is_known && !is_loose)) return;
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  all.contexts.try_emplace(context);
  CUstreamCaptureStatus captured = CU_STREAM_CAPTURE_STATUS_NONE;
  if (is_loose && is_capturing()) DRIVER(cuStreamIsCapturing)(stream, &captured);
  if (!is_loose || captured != CU_STREAM_CAPTURE_STATUS_NONE) return;
  if (Event end = record_event(stream))
    all.per_thread[{std::this_thread::get_id(), context}] = std::move(end);
}

void note_capture(bool begins) {
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);  // a fence may be under way
  all.captures = std::max(0, all.captures + (begins ? 1 : -1));
}

bool is_capturing() { return the<Streams>().captures > 0; }

CUstream last_stream() {
  CUcontext context = current_context();
  if (last_use.context != context) return nullptr;
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  const bool exists = is_default(last_use.stream) || all.programs.contains(last_use.stream) ||
                      all.contexts[context].side == last_use.stream;
  return exists ? last_use.stream : nullptr;
}

CUstream side_stream() {
  CUcontext context = current_context();
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  return context != nullptr ? made_once(all.contexts[context].side) : nullptr;
}

bool raise_priority(CUstream stream) {
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  if (is_default(stream) || !all.raised.insert(stream).second) return false;
  int lowest = 0;
  CUstreamAttrValue highest{};
  return DRIVER(cuCtxGetStreamPriorityRange)(&lowest, &highest.priority) == CUDA_SUCCESS &&
         DRIVER(cuStreamSetAttribute)(stream, CU_STREAM_ATTRIBUTE_PRIORITY, &highest) ==
             CUDA_SUCCESS;
}

std::optional<Fence> fence_all_work() {
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  CUcontext current = current_context();
  if (is_capturing() || current == nullptr) return std::nullopt;
  all.contexts.try_emplace(current);
  std::erase_if(all.loose_ends, has_happened);
  std::erase_if(all.per_thread, [](const auto& entry) { return has_happened(entry.second); });
  Fence fence = all.loose_ends;
  for (const auto& [thread, end] : all.per_thread) fence.push_back(end);
  // Libraries launch through functions of their own, so any stream may have work that no hook saw.
  const auto add_if_busy = [&](CUstream stream, CUcontext context) {
    const ContextScope scope(context);
    if (DRIVER(cuStreamQuery)(stream) != CUDA_SUCCESS) fence.push_back(record_event(stream));
  };
  for (const auto& [stream, context] : all.programs) add_if_busy(stream, context);
  for (auto& [context, own] : all.contexts) {
    if (own.side != nullptr) add_if_busy(own.side, context);
    const ContextScope scope(context);
    fence.push_back(made_once(own.witness) != nullptr ? record_event(own.witness) : nullptr);
  }
  if (std::ranges::find(fence, nullptr) != fence.end()) return std::nullopt;
  return fence;
}

void drain() {
  std::set<CUcontext> contexts{current_context()};
  {
    Streams& all = the<Streams>();
    const std::scoped_lock lock(all.mutex);
    for (const auto& [context, own] : all.contexts) contexts.insert(context);
  }
  contexts.erase(nullptr);
  for (CUcontext context : contexts) {
    const ContextScope scope(context);
    DRIVER(cuCtxSynchronize)();
  }
}

void owe_wait(CUstream stream) {
  static const pid_t kOwner = getpid();  // a forked child has no CUDA
  // The runtime has set its own handler by now, so this one runs before that.
  [[maybe_unused]] static const int kSet = std::atexit([] {
    const HookScope scope;
    if (getpid() == kOwner) make_owed_waits();
  });
  CUcontext context = current_context();
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  // Another thread's own default stream has no handle. The common one waits for it.
  all.owed.emplace(context, stream == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY : stream);
}

void drop_own_streams() {
  make_owed_waits();
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  for (const auto& [thread, end] : all.per_thread) all.loose_ends.push_back(end);
  for (const Event& end : all.loose_ends) DRIVER(cuEventSynchronize)(end.get());
  all.loose_ends.clear();
  all.per_thread.clear();
  for (auto& [context, own] : all.contexts) {
    for (CUstream stream : {own.side, own.witness}) {
      if (stream == nullptr) continue;
      DRIVER(cuStreamSynchronize)(stream);
      DRIVER(cuStreamDestroy)(stream);
    }
    own = {};
  }
}

void forget_streams_of(CUcontext context) {
  Streams& all = the<Streams>();
  const std::scoped_lock lock(all.mutex);
  all.contexts.erase(context);
  all.raised.clear();
  std::erase_if(all.programs, [&](const auto& entry) { return entry.second == context; });
  last_use = {};
}

}  // namespace streamcheck::intervene

#include "intervene/fixes/pins.h"

#include <pthread.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "intervene/checks/watch.h"
#include "intervene/core/streams.h"

namespace streamcheck::intervene {
namespace {

struct Pinned {
  Span bytes;
  CUcontext context = nullptr;
  unsigned int flags = 0;
};

// The driver's threads free memory while they hold its locks, so it is never called under ours.
struct Pins {
  Pins() {
    // A forked child has no CUDA.
    pthread_atfork(nullptr, nullptr, [] { lowest_pinned = highest_pinned = nullptr; });
  }

  std::mutex mutex;
  std::map<char*, Pinned> ours;      // by their ends; they do not overlap
  std::map<void*, Pinned> programs;  // by their beginnings; only those that may become ours
  std::vector<std::pair<Span, void (*)(Span)>> postponed;
  std::atomic<bool> any_postponed{false};
  std::mutex pinning;  // one thread at a time adds a range

  // The caller holds the lock.
  void update_bounds() const {
    lowest_pinned = ours.empty() ? nullptr : ours.begin()->second.bytes.begin;
    highest_pinned = ours.empty() ? nullptr : ours.rbegin()->first;
  }
  void add(const Pinned& pinned) {
    const std::scoped_lock lock(mutex);
    ours[pinned.bytes.end] = pinned;
    update_bounds();
  }
  bool holds(Span bytes) {
    const std::scoped_lock lock(mutex);
    const auto found = ours.upper_bound(bytes.begin);
    return found != ours.end() && found->second.bytes.contains(bytes);
  }
  std::vector<Pinned> take_out(Span bytes) {
    const std::scoped_lock lock(mutex);
    std::vector<Pinned> taken;
    for (auto at = ours.upper_bound(bytes.begin);
         at != ours.end() && at->second.bytes.overlaps(bytes); at = ours.erase(at))
      taken.push_back(at->second);
    update_bounds();
    return taken;
  }
};

void unregister(const std::vector<Pinned>& ranges) {
  if (ranges.empty()) return;
  drain();
  watch_let_go();
  for (const Pinned& pinned : ranges) {
    const ContextScope scope(pinned.context);
    DRIVER(cuMemHostUnregister)(pinned.bytes.begin);
  }
}

// The C library unmaps a thread's stack by a way that no hook sees.
bool is_on_own_stack(Span bytes) {
  static thread_local const Span kStack = [] {
    pthread_attr_t attributes;
    void* lowest = nullptr;
    std::size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return Span();
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
    return Span{static_cast<char*>(lowest), static_cast<char*>(lowest) + size};
  }();
  return kStack.overlaps(bytes);
}

}  // namespace

bool pin(Span bytes) {
  Pins& pins = the<Pins>();
  const std::scoped_lock one_at_a_time(pins.pinning);
  if (pins.holds(bytes)) return true;
  if (is_capturing() || is_on_own_stack(bytes)) return false;
  const std::vector<Pinned> joined = pins.take_out(bytes);
  unregister(joined);
  if (!joined.empty()) {
    bytes = {std::min(bytes.begin, joined.front().bytes.begin),
             std::max(bytes.end, joined.back().bytes.end)};
  }
  if (memory_at(bytes.begin) != Memory::kPageable) return false;
  // Listed first: another thread's copy must not find it pinned, and not know that we did that.
  pins.add({bytes, current_context(), CU_MEMHOSTREGISTER_PORTABLE});
  if (DRIVER(cuMemHostRegister)(bytes.begin, bytes.size(), CU_MEMHOSTREGISTER_PORTABLE) ==
      CUDA_SUCCESS)
    return true;
  pins.take_out(bytes);
  return false;
}

bool is_pinned_by_us(Span bytes) {
  if (!bytes.overlaps({lowest_pinned, highest_pinned})) return false;
  if (the<Pins>().holds(bytes)) return true;
  unpin(bytes);
  return false;
}

void unpin(Span bytes) { unregister(the<Pins>().take_out(bytes)); }

void unpin_all() { unpin({lowest_pinned, highest_pinned}); }

bool postpone(Span bytes, void (*release)(Span)) {
  if (has_called_cuda && !is_capturing()) return false;
  Pins& pins = the<Pins>();
  const std::scoped_lock lock(pins.mutex);
  const auto found = pins.ours.upper_bound(bytes.begin);
  if (found == pins.ours.end() || !found->second.bytes.overlaps(bytes)) return false;
  pins.postponed.emplace_back(bytes, release);
  return pins.any_postponed = true;
}

void release_postponed() {
  Pins& pins = the<Pins>();
  if (!pins.any_postponed || is_capturing()) return;
  std::unique_lock lock(pins.mutex);
  pins.any_postponed = false;
  const auto all = std::exchange(pins.postponed, {});
  lock.unlock();
  for (const auto& [bytes, release] : all) {
    unpin(bytes);
    release(bytes);
  }
}

bool register_again(Span bytes, unsigned int flags) {
  Pins& pins = the<Pins>();
  const std::scoped_lock lock(pins.mutex);
  const auto found = pins.ours.find(bytes.end);
  if (found == pins.ours.end() || found->second.bytes.begin != bytes.begin ||
      found->second.flags != flags)
    return false;
  pins.programs[bytes.begin] = found->second;
  pins.ours.erase(found);
  pins.update_bounds();
  return true;
}

void note_registered(Span bytes, unsigned int flags) {
  const Pinned pinned{bytes, current_context(), flags};
  Pins& pins = the<Pins>();
  const std::scoped_lock lock(pins.mutex);
  pins.programs[bytes.begin] = pinned;
}

bool keep_registered(void* first, bool wanted) {
  Pins& pins = the<Pins>();
  const auto known = [&] {
    const std::scoped_lock lock(pins.mutex);
    return pins.programs.extract(first);
  }();
  if (!known || !wanted || is_on_own_stack(known.mapped().bytes)) return false;
  pins.add(known.mapped());
  return true;
}

}  // namespace streamcheck::intervene

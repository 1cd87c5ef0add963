// When the host reads what the GPU wrote for it, and when it refills the source of an upload.
// `run --data` sees much of that. Otherwise it is inferred: nobody overwrites a result unread, or
// uploads a buffer again unchanged.

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <optional>

#include "analyzer/data/data.h"

namespace streamcheck {
namespace {

constexpr Ns kNever = std::numeric_limits<Ns>::max();
// These keep the search linear.
constexpr int kCallsAhead = 64;
constexpr int kWatchesBack = 8;
// A fault brings in the pages this far around it, which then look touched too.
constexpr Int kFaultAround = Int{64} << 10;

// The recorder's watches, on the window's clock. Each time lies within the wait before the event.
class Watches {
 public:
  struct Life {
    Int bytes = 0;
    Ns began = 0;
    Ns ended = kNever;
    std::vector<Ns> touches{};
    std::vector<Ns> early{};  // just after the issue of a download
  };

  Watches(const Trace& trace, const Window& window) {
    std::map<std::tuple<ProcessId, Int, Int>, std::vector<const Watch*>> events;
    for (const Watch& watch : trace.memory.watches)
      events[{watch.process, watch.address, watch.bytes}].push_back(&watch);
    for (const auto& [key, list] : events) {
      const auto [process, address, bytes] = key;
      std::vector<Life> lives;
      for (const Watch* one : list) {
        if (one->event == WatchEvent::kBegan) lives.push_back({bytes, window.local(one->start)});
      }
      // An end or a touch can be dated to a wait from before the beginning.
      auto life = lives.begin();
      for (const Watch* one : list) {
        if (life == lives.end() || one->event == WatchEvent::kBegan) continue;
        if (one->event == WatchEvent::kTouched) life->touches.push_back(window.local(one->start));
        if (one->event == WatchEvent::kEarly) life->early.push_back(window.local(one->start));
        if (one->event == WatchEvent::kEnded) (life++)->ended = window.local(one->start);
      }
      if (!lives.empty()) lives_.emplace(std::pair(process, address), std::move(lives));
    }
  }

  // The last that began by `time` and has this address; else null.
  const Life* find(ProcessId process, Int address, Ns time) const {
    const Life* last = nullptr;
    auto at = lives_.upper_bound({process, address});
    for (int i = 0; i < kWatchesBack && at != lives_.begin(); ++i) {
      const auto& [place, lives] = *--at;
      const auto later = std::ranges::upper_bound(lives, time, {}, &Life::began);
      if (place.first != process || later == lives.begin()) continue;
      const Life& life = *std::prev(later);
      if (address < place.second + life.bytes && (last == nullptr || life.began > last->began))
        last = &life;
    }
    return last;
  }

 private:
  std::multimap<std::pair<ProcessId, Int>, std::vector<Life>> lives_;
};

class Finder {
 public:
  Finder(Program& program, const Window& window, const Successors& successors, Data& data)
      : program_(program),
        trace_(*program.trace),
        successors_(successors),
        data_(data),
        watches_(trace_, window),
        next_(program.calls.size()),
        has_host_functions_(program.has_call(CallKind::kHostFunction)) {}

  void run(const Order& order) {
    std::map<StreamId, std::deque<HostUse>> in_flight;
    std::vector<HostUse> released;
    std::vector<HostUse> downloads;
    const auto release = [&](HostUse use, HostCallId by) {
      use.after = use.earliest = by;
      released.push_back(use);
    };
    for (const HostCallId id : program_.calls.ids()) {
      const HostCall& call = program_.calls[id];
      if (call.previous) next_[call.previous] = id;
      for (const WorkId work : call.work()) {
        for (const AccessId access : data_.accesses.of(work)) {
          const Access& touched = data_.accesses[access];
          if (!call.label || !touched.on_host) continue;
          const HostUse use{{}, {}, work, access, Sureness::kPossible, !touched.writes};
          if (touched.writes) downloads.push_back(use);
          // The driver has read a pageable source when the call returns.
          if (use.writes && program_.op(work).host_memory == MemoryKind::kPageable) {
            release(use, id);
          } else {
            in_flight[call.stream].push_back(use);
          }
        }
      }
      if (call.wait == Wait::kNothing && program_.finished_queries.find(id) == nullptr) continue;
      waits_.emplace_back(call.start, id);
      for (auto& [stream, uses] : in_flight) {
        for (; !uses.empty() && order.ended_by_return(uses.front().work, id); uses.pop_front())
          release(uses.front(), id);
      }
      std::erase_if(in_flight, [](const auto& entry) { return entry.second.empty(); });
    }
    std::ranges::sort(waits_);
    for (const HostUse& use : released) use.writes ? add_refill(use) : add_read(use);
    for (const auto& [stream, uses] : in_flight) {
      for (const HostUse& use : uses) {
        if (use.writes) add_if_unguarded(use);
      }
    }
    for (const HostUse& use : downloads) add_if_read_early(use);
    std::ranges::stable_sort(program_.host_uses, {}, &HostUse::after);
  }

 private:
  WorkId successor(WorkId id) const {
    const auto found = successors_.find(id);
    return found != successors_.end() ? found->second : WorkId();
  }
  // None if there is no successor.
  HostCallId reusing_call(WorkId id) const {
    return successor(id) ? program_.work[successor(id)].call : HostCallId();
  }

  // A sync is there for what follows it. After a copy that blocks, the host has to pause to work
  // on a large buffer, and fetches all of its small results first.
  HostCallId first_chance(const HostUse& use) const {
    const bool small = program_.op(use.work).bytes <= program_.calibration.readback_bytes;
    HostCallId at = use.earliest;
    if (program_.calls[at].work_count == 0 && program_.calls[at].stall != Reason::kFree) return at;
    for (int i = 0; i < kCallsAhead && next_[at] && next_[at] != reusing_call(use.work); ++i) {
      const HostCall& next = program_.calls[next_[at]];
      const Operation* op = program_.sole_op(next);
      const bool fetches =
          op != nullptr ? op->direction == Direction::kDownload : next.work_count == 0;
      if (next.gap > program_.calibration.back_to_back || (small && !fetches)) break;
      at = next_[at];
      if (next.kind == CallKind::kStreamSync || next.kind == CallKind::kDeviceSync) break;
    }
    return at;
  }

  // The wait that was under way at this time, if it is a later one of the same thread.
  HostCallId wait_at(Ns time, HostCallId earliest) const {
    const auto later =
        std::ranges::upper_bound(waits_, time, {}, &std::pair<Ns, HostCallId>::first);
    if (later == waits_.begin()) return earliest;
    const HostCallId wait = std::prev(later)->second;
    return program_.calls[wait].thread == program_.calls[earliest].thread ? std::max(wait, earliest)
                                                                          : earliest;
  }

  Ns next_call_after(WorkId id) const {
    const HostCallId next = next_[program_.work[id].call];
    return next ? program_.calls[next].start : program_.length;
  }

  const Watches::Life* watch_of(const HostUse& use) const {
    return watches_.find(trace_.process_of(program_.op(use.work).stream),
                         data_.accesses[use.access].address, next_call_after(use.work));
  }

  // Whether a touch of its pages can only be a touch of these bytes.
  bool has_pages_to_itself(const Access& access) {
    if (!access.allocation) return false;
    const Allocation& own = trace_.memory.allocations[access.allocation];
    if (own.bytes != access.bytes) return false;
    const auto [known, is_new] = alone_.try_emplace(access.allocation);
    if (is_new) {
      known->second = std::ranges::none_of(trace_.memory.allocations, [&](const Allocation& other) {
        return &other != &own && other.process == own.process &&
               other.memory == MemoryKind::kPinned &&
               other.address < own.address + own.bytes + kFaultAround &&
               own.address < other.address + other.bytes + kFaultAround;
      });
    }
    return known->second;
  }

  void add_if_read_early(HostUse use) {
    const Watches::Life* watch = watch_of(use);
    if (watch == nullptr || has_host_functions_) return;
    use.after = program_.work[use.work].call;
    use.sureness = Sureness::kCertain;
    const auto touch = std::ranges::lower_bound(watch->early, program_.calls[use.after].start);
    if (touch != watch->early.end() && *touch <= next_call_after(use.work) &&
        has_pages_to_itself(data_.accesses[use.access]))
      data_.unguarded.push_back(use);
  }

  void add_read(HostUse use) {
    const Access& access = data_.accesses[use.access];
    const HostCall& release = program_.calls[use.earliest];
    const Watches::Life* watch = watch_of(use);
    if (watch != nullptr) {
      const auto touch = std::ranges::lower_bound(watch->touches, release.start);
      const bool touched = touch != watch->touches.end();
      if (touched || watch->ended > release.end) {
        if (!touched && watch->ended == kNever) return;
        use.after = use.earliest = wait_at(touched ? *touch : watch->ended, use.earliest);
        if (touched)
          use.sureness =
              access.sureness == Sureness::kCertain ? access.sureness : Sureness::kLikely;
        return program_.host_uses.push_back(use);
      }
    }
    // A large buffer is only watched until the host has shown its habit.
    const bool habit = watch != nullptr && !watch->touches.empty();
    if (habit || (successor(use.work) && access.sureness >= Sureness::kLikely))
      use.sureness = Sureness::kLikely;
    if (!habit) use.after = first_chance(use);
    program_.host_uses.push_back(use);
  }

  // True if the next upload from there had new bytes, and came before this one was known to be
  // over.
  bool add_if_unguarded(HostUse use) {
    const HostCallId reuse = reusing_call(use.work);
    if (!reuse || (use.after && use.after < reuse) || has_host_functions_ ||
        have_same_bytes(program_, use.work, successor(use.work)) != false)
      return false;
    use.after = program_.calls[reuse].previous;
    use.sureness = Sureness::kCertain;
    if (use.after) data_.unguarded.push_back(use);
    return true;
  }

  void add_refill(HostUse use) {
    // Nothing shows when the host changes what a kernel reads.
    if (data_.accesses[use.access].bytes == 0) return program_.host_uses.push_back(use);
    if (add_if_unguarded(use)) return;
    WorkId next = successor(use.work);
    for (int i = 0; next && program_.work[next].call <= use.earliest; ++i, next = successor(next)) {
      if (i == kCallsAhead) return;  // a later upload stands for this one
    }
    const HostCallId reuse = next ? program_.work[next].call : HostCallId();
    if (reuse) {
      const std::optional<bool> same = have_same_bytes(program_, use.work, next);
      if (same == true) return;
      use.sureness = same ? Sureness::kCertain : Sureness::kLikely;
    } else if (use.earliest != program_.work[use.work].call) {
      return;
    }
    // A caching allocator asks whether the upload has ended before it hands the block out again.
    if (data_.accesses[use.access].cached && reuse && program_.calls[reuse].previous) {
      use.after = use.earliest = std::max(use.earliest, program_.calls[reuse].previous);
    } else {
      use.after = first_chance(use);
    }
    program_.host_uses.push_back(use);
  }

  Program& program_;
  const Trace& trace_;
  const Successors& successors_;
  Data& data_;
  Watches watches_;
  Table<HostCallId, HostCallId> next_;  // on its thread
  bool has_host_functions_;             // they use a buffer, or hand it back, with no wait
  std::vector<std::pair<Ns, HostCallId>> waits_;
  std::map<AllocationId, bool> alone_;
};

}  // namespace

void find_host_uses(Program& program, const Window& window, const Order& order,
                    const Successors& successors, Data& data) {
  Finder(program, window, successors, data).run(order);
}

}  // namespace streamcheck

#include "intervene/checks/watch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "intervene/core/orders.h"
#include "intervene/core/streams.h"

namespace streamcheck::intervene {
namespace {

// Bounds the cost of each wait. A host that reads too early reads one of the latest copies.
constexpr std::size_t kMostCopies = 256;

const auto kPage = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));

char* page_of(const void* address) {
  return std::bit_cast<char*>(std::bit_cast<std::uintptr_t>(address) / kPage * kPage);
}

struct Copy {
  HostSide side;
  Span pages;
  Event done;
  bool exposed = false;  // a wait that would have covered it was left out

  bool has(const char* address) const {
    if (address < side.first || address >= side.span().end) return false;
    auto offset = static_cast<std::size_t>(address - side.first);
    if (side.slices > 1) offset %= side.slice_pitch;
    return side.rows > 1 ? offset / side.pitch < side.rows && offset % side.pitch < side.width
                         : offset < side.width;
  }
};

struct Watch {
  std::mutex mutex;
  std::map<const char*, Span, std::greater<>> allocated;
  std::deque<Copy> copies;
  // A thread can fault on these just before another gives them back.
  std::map<char*, char*> ever_protected;
  struct sigaction before{};
};

bool is_on() { return plan().duty == Duty::kWatch; }

void set_access(Span pages, int access) { mprotect(pages.begin, pages.size(), access); }

void on_fault(int number, siginfo_t* fault, void* context) {
  static constinit thread_local const void* retried [[gnu::tls_model("initial-exec")]] = nullptr;
  Watch& watch = the<Watch>();
  const auto* address = static_cast<const char*>(fault->si_addr);
  const Span page{page_of(address), page_of(address) + kPage};
  {
    const std::scoped_lock lock(watch.mutex);
    const auto protects = [&](const Copy& copy) {
      return copy.exposed && copy.pages.contains(page);
    };
    if (std::ranges::any_of(watch.copies, protects)) {
      // Reading an upload's source does no harm. It faults only on a page that a download shares.
      const bool reads_fault = std::ranges::any_of(
          watch.copies, [&](const Copy& copy) { return protects(copy) && copy.side.written; });
      // The driver itself reads the source of a small upload.
      if (!in_hook && std::ranges::any_of(watch.copies, [&](const Copy& copy) {
            return protects(copy) && copy.has(address) && (copy.side.written || !reads_fault);
          }))
        count(&Tally::early_uses);
      retried = nullptr;
      return set_access(page, PROT_READ | PROT_WRITE);
    }
    if (std::exchange(retried, address) != address &&
        std::ranges::any_of(watch.ever_protected, [&](const auto& pages) {
          return Span{pages.first, pages.second}.contains(page);
        }))
      return;
  }
  if ((watch.before.sa_flags & SA_SIGINFO) != 0)
    return watch.before.sa_sigaction(number, fault, context);
  sigaction(SIGSEGV, &watch.before, nullptr);  // the instruction then faults again
}

// The caller holds the lock.
void protect(Watch& watch) {
  const struct sigaction ours = [] {
    struct sigaction action{};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    return action;
  }();
  // The program may have set a handler of its own since the last time.
  struct sigaction before{};
  sigaction(SIGSEGV, &ours, &before);
  if (before.sa_sigaction != on_fault) watch.before = before;
  for (const bool written : {false, true}) {
    std::set<std::pair<char*, char*>> done;
    for (const Copy& copy : watch.copies) {
      if (!copy.exposed || copy.side.written != written ||
          !done.emplace(copy.pages.begin, copy.pages.end).second)
        continue;
      set_access(copy.pages, written ? PROT_NONE : PROT_READ);
      char*& end = watch.ever_protected[copy.pages.begin];
      end = std::max(end, copy.pages.end);
    }
  }
}

// The caller holds the lock.
template <class Over>
void release(Watch& watch, Over over) {
  const auto released = std::erase_if(watch.copies, [&](const Copy& copy) {
    if (!over(copy)) return false;
    if (copy.exposed) set_access(copy.pages, PROT_READ | PROT_WRITE);
    return true;
  });
  if (released > 0 && std::ranges::any_of(watch.copies, &Copy::exposed)) protect(watch);
}

}  // namespace

void watch_note_allocated(Span pinned) {
  if (!is_on()) return;
  Watch& watch = the<Watch>();
  const std::scoped_lock lock(watch.mutex);
  watch.allocated[pinned.begin] = pinned;
}

void watch_note_freed(const void* pinned) {
  if (!is_on()) return;
  Watch& watch = the<Watch>();
  const std::scoped_lock lock(watch.mutex);
  watch.allocated.erase(static_cast<const char*>(pinned));
}

void watch_copy(const HostSide& side, CUstream stream) {
  if (!is_on() || is_capturing() || memory_at(side.first) != Memory::kPinned) return;
  Event done = record_event(stream);
  Watch& watch = the<Watch>();
  const std::scoped_lock lock(watch.mutex);
  const Span bytes = side.span();
  const auto block = watch.allocated.lower_bound(bytes.begin);
  const Span pages = block != watch.allocated.end() && block->second.contains(bytes)
                         ? Span{page_of(bytes.begin), page_of(bytes.end + kPage - 1)}
                         : Span{page_of(bytes.begin + kPage - 1), page_of(bytes.end)};
  if (!done || pages.begin >= pages.end) return;
  watch.copies.push_back({side, pages, std::move(done)});
  if (watch.copies.size() <= kMostCopies) return;
  const CUevent_st* oldest = watch.copies.front().done.get();
  release(watch, [&](const Copy& copy) { return copy.done.get() == oldest; });
}

void watch_wait_left_out() {
  if (!is_on()) return;
  Watch& watch = the<Watch>();
  const std::scoped_lock lock(watch.mutex);
  for (Copy& copy : watch.copies) copy.exposed = true;
  if (!watch.copies.empty()) protect(watch);
}

void watch_wait_made() {
  if (!is_on() || is_capturing()) return;
  Watch& watch = the<Watch>();
  const std::scoped_lock lock(watch.mutex);
  release(watch, [](const Copy& copy) { return has_happened(copy.done); });
}

void watch_let_go() {
  if (!is_on()) return;
  Watch& watch = the<Watch>();
  const std::scoped_lock lock(watch.mutex);
  release(watch, [](const Copy& /*copy*/) { return true; });
}

}  // namespace streamcheck::intervene

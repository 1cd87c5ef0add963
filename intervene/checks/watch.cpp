#include "intervene/checks/watch.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <deque>
#include <mutex>
#include <set>
#include <utility>

#include "intervene/core/orders.h"
#include "intervene/core/streams.h"

namespace streamcheck::intervene {
namespace {

// Bounds the cost of each wait. A host that reads too early reads one of the latest copies.
constexpr std::size_t kMostCopies = 256;
// Each takes some microseconds.
constexpr Int kMostSteps = 1'000'000;

Span pages_of(Span bytes) {
  const auto page = static_cast<std::uintptr_t>(getpagesize());
  const auto down = [&](std::uintptr_t address) {
    return std::bit_cast<char*>(address / page * page);
  };
  return {down(std::bit_cast<std::uintptr_t>(bytes.begin)),
          down(std::bit_cast<std::uintptr_t>(bytes.end) + page - 1)};
}

struct Copy {
  HostSide side;
  Event done;
  std::set<const void*> followers;  // the streams and events that come after it
  bool exposed = false;             // a wait that would have covered it was left out

  Span pages() const { return pages_of(side.span()); }
  // The default stream is taken to wait for all others, and they for it.
  bool is_followed_by(const void* awaited) const {
    return followers.contains(awaited) || awaited == CU_STREAM_LEGACY ||
           followers.contains(CU_STREAM_LEGACY);
  }
  bool is_raced_by(Span bytes, bool writes) const {
    if (!exposed || !(writes || side.written) || !side.span().overlaps(bytes)) return false;
    if (bytes.size() > 1 || side.rows * side.slices == 1) return true;
    auto offset = static_cast<std::size_t>(bytes.begin - side.first);
    if (side.slices > 1) offset %= side.slice_pitch;
    return offset / side.pitch < side.rows && offset % side.pitch < side.width;
  }
};

struct Watch {
  std::mutex mutex;
  std::deque<Copy> copies;
  Int steps = 0;
  std::atomic<bool> lifted{false};
  // A thread can fault just before another ends the protection.
  std::atomic<char*> lowest{nullptr};
  std::atomic<char*> highest{nullptr};
  std::array<struct sigaction, 2> before{};  // of SIGSEGV and SIGTRAP
};

struct ThreadState {
  const void* retried = nullptr;
  bool stepping = false;
};
constinit thread_local ThreadState thread [[gnu::tls_model("initial-exec")]];

bool is_on() { return plan().duty == Duty::kWatch; }

void set_access(Span pages, int access) { mprotect(pages.begin, pages.size(), access); }

// The caller holds the lock. It allocates nothing, since the heap may share those pages.
void protect(const Watch& watch) {
  for (const bool written : {false, true}) {
    Span last;
    for (const Copy& copy : watch.copies) {
      if (copy.exposed && copy.side.written == written && !last.contains(copy.pages()))
        set_access(last = copy.pages(), written ? PROT_NONE : PROT_READ);
    }
  }
}

// Other data shares a buffer's pages. A use of that is let through for one instruction.
#ifdef __x86_64__
constexpr bool kCanStep = true;
greg_t& register_in(void* context, int which) {
  return static_cast<ucontext_t*>(context)->uc_mcontext.gregs[which];
}
bool is_write(void* context) { return (register_in(context, REG_ERR) & 2) != 0; }
void set_stepping(void* context, bool on) {
  constexpr greg_t kTrapFlag = 0x100;
  greg_t& flags = register_in(context, REG_EFL);
  flags = on ? flags | kTrapFlag : flags & ~kTrapFlag;
}
#else
constexpr bool kCanStep = false;
bool is_write(void* /*context*/) { return true; }
void set_stepping(void* /*context*/, bool /*on*/) {}
#endif

// False if the fault is the program's own.
bool handle_fault(char* address, void* context) {
  Watch& watch = the<Watch>();
  const Span byte{address, address + 1};
  if (!Span{watch.lowest, watch.highest}.contains(byte)) return false;
  // The driver itself reads the source of a small upload, and we may hold the lock.
  if (in_hook) {
    watch.lifted = true;
    return mprotect(pages_of(byte).begin, 1, PROT_READ | PROT_WRITE) == 0;
  }
  const HookScope scope;
  const std::scoped_lock lock(watch.mutex);
  if (std::ranges::none_of(watch.copies, [&](const Copy& copy) {
        return copy.exposed && copy.pages().contains(byte);
      }))
    return std::exchange(thread.retried, address) != address;
  thread.retried = nullptr;
  if (std::ranges::any_of(watch.copies, [&](const Copy& copy) {
        return copy.is_raced_by(byte, is_write(context));
      })) {
    count(&Tally::early_uses);
  } else if (kCanStep && ++watch.steps <= kMostSteps) {
    set_stepping(context, thread.stepping = true);
  } else {
    count(&Tally::unwatched);
  }
  set_access(pages_of(byte), PROT_READ | PROT_WRITE);
  return true;
}

void on_signal(int number, siginfo_t* fault, void* context) {
  Watch& watch = the<Watch>();
  if (number == SIGSEGV && handle_fault(static_cast<char*>(fault->si_addr), context)) return;
  if (number == SIGTRAP && thread.stepping) {
    set_stepping(context, thread.stepping = false);
    watch.lifted = true;
    const HookScope scope;
    return watch_resume();
  }
  const struct sigaction& before = watch.before[number == SIGTRAP ? 1 : 0];
  if ((before.sa_flags & SA_SIGINFO) != 0) return before.sa_sigaction(number, fault, context);
  sigaction(number, &before, nullptr);
  raise(number);
}

// Each time, since the program may have set handlers of its own.
void take_signals(Watch& watch) {
  struct sigaction ours{};
  ours.sa_sigaction = on_signal;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (const int number : {SIGSEGV, SIGTRAP}) {
    struct sigaction before{};
    sigaction(number, &ours, &before);
    if (before.sa_sigaction != on_signal) watch.before[number == SIGTRAP ? 1 : 0] = before;
  }
}

template <class Over>
void release(Over over) {
  Watch& watch = the<Watch>();
  const std::scoped_lock lock(watch.mutex);
  std::erase_if(watch.copies, [&](const Copy& copy) {
    if (!over(copy)) return false;
    if (copy.exposed) set_access(copy.pages(), PROT_READ | PROT_WRITE);
    watch.lifted = true;  // others may share those pages
    return true;
  });
}

template <class Change>
void change_all(Change change) {
  Watch& watch = the<Watch>();
  const std::scoped_lock lock(watch.mutex);
  for (Copy& copy : watch.copies) change(copy);
}

}  // namespace

void watch_copy(const HostSide& side, CUstream stream) {
  if (!is_on() || is_capturing() || memory_at(side.first) != Memory::kPinned) return;
  Event done = record_event(stream);
  if (!done) return;
  Watch& watch = the<Watch>();
  const CUevent_st* dropped = nullptr;
  {
    const std::scoped_lock lock(watch.mutex);
    watch.copies.push_back({side, std::move(done), {stream}});
    if (watch.copies.size() > kMostCopies) dropped = watch.copies.front().done.get();
  }
  if (dropped != nullptr) release([&](const Copy& copy) { return copy.done.get() == dropped; });
}

void watch_event_recorded(CUevent event, CUstream stream) {
  if (!is_on()) return;
  change_all([&](Copy& copy) {
    copy.followers.erase(event);
    if (copy.is_followed_by(stream)) copy.followers.insert(event);
  });
}

void watch_event_awaited(CUevent event, CUstream stream) {
  if (!is_on()) return;
  change_all([&](Copy& copy) {
    if (copy.followers.contains(event)) copy.followers.insert(stream);
  });
}

void watch_wait_left_out() {
  if (!is_on()) return;
  Watch& watch = the<Watch>();
  change_all([&](Copy& copy) {
    if (std::exchange(copy.exposed, true)) return;
    const Span pages = copy.pages();
    watch.lowest =
        watch.lowest == nullptr ? pages.begin : std::min(watch.lowest.load(), pages.begin);
    watch.highest = std::max(watch.highest.load(), pages.end);
    watch.lifted = pages_were_protected = true;
  });
}

void watch_wait_made(const void* awaited) {
  if (!is_on() || is_capturing()) return;
  release([&](const Copy& copy) {
    return (awaited == nullptr || copy.is_followed_by(awaited)) && has_happened(copy.done);
  });
}

void watch_let_go() {
  if (is_on()) release([](const Copy& /*copy*/) { return true; });
}

void watch_system_call(Span bytes, bool writes) {
  const HookScope scope;
  if (scope.nested()) return;
  change_all([&](const Copy& copy) {
    if (!copy.exposed || !copy.pages().overlaps(bytes)) return;
    if (copy.is_raced_by(bytes, writes)) count(&Tally::early_uses);
    set_access(copy.pages(), PROT_READ | PROT_WRITE);
    the<Watch>().lifted = true;
  });
}

void watch_resume() {
  if (!pages_were_protected) return;
  Watch& watch = the<Watch>();
  if (!watch.lifted.exchange(false)) return;
  const std::scoped_lock lock(watch.mutex);
  take_signals(watch);
  protect(watch);
}

}  // namespace streamcheck::intervene

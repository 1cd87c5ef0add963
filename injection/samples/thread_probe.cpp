#include "injection/samples/thread_probe.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <optional>
#include <string_view>

#include "injection/samples/memory_view.h"

namespace streamcheck::injection {
namespace {

// Enough to get from most hot loops out to the user's code.
constexpr std::uint32_t kStackBytes = 16 << 10;
// Three samples. It counts against the memory that a user may lock.
constexpr std::size_t kRingBytes = 64 << 10;

// A sanitizer must not take these descriptors for the program's, so the C library is passed by.
void close_file(int file) {
  if (file >= 0) syscall(SYS_close, file);
}

std::string folder_of(pid_t process, Int thread) {
  return "/proc/" + std::to_string(process) + "/task/" + std::to_string(thread) + "/";
}

std::vector<Int> numbers_in(const std::string& text) {
  std::vector<Int> numbers;
  for (const char* at = text.c_str();;) {
    char* end = nullptr;
    const auto number = static_cast<Int>(std::strtoull(at, &end, 0));
    if (end == at) return numbers;
    numbers.push_back(number);
    at = end;
  }
}

// Some filters, such as systemd's, kill for a call that they forbid. A child that sends no signal
// when it ends tries these first. Nothing if it cannot be made, or if memory is pinned for a
// network card, which a fork can take from it before Linux 5.9.
std::optional<bool> are_survivable(std::initializer_list<long> calls) {
  if (prctl(PR_GET_SECCOMP) <= 0) return true;
  const std::string status = StatusFile("/proc/self/status").read();
  if (const std::size_t pinned = status.find("VmPin:");
      pinned != std::string::npos && numbers_in(status.substr(pinned + 6)) != std::vector<Int>{0})
    return std::nullopt;
  const long child = syscall(SYS_clone, 0, 0, 0, 0, 0);
  if (child == 0) {
    syscall(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
    for (const long call : calls) syscall(call, -1L, 0, 0, 0, 0, -1L);  // invalid for each of them
    syscall(SYS_exit_group, 0);
  }
  int ending = 0;
  if (child < 0 || syscall(SYS_wait4, child, &ending, __WCLONE, nullptr) != child)
    return std::nullopt;
  return WIFEXITED(ending);
}

int open_perf(Int thread, Ns period) {
  perf_event_attr wanted{};
  wanted.size = sizeof wanted;
  wanted.type = PERF_TYPE_SOFTWARE;
  wanted.config = PERF_COUNT_SW_TASK_CLOCK;
  wanted.sample_period = period;
  wanted.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  wanted.sample_regs_user = 0b111 << 6;  // x86-64's bp, sp and ip
  wanted.sample_stack_user = kStackBytes;
  wanted.use_clockid = 1;
  wanted.clockid = CLOCK_REALTIME;
  wanted.exclude_hv = 1;
  // Most users may not sample a thread while it is in the kernel.
  long file = -1;
  for (const bool user_only : {false, true}) {
    wanted.exclude_kernel = user_only;
    if (file < 0)
      file = syscall(SYS_perf_event_open, &wanted, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
  }
  return static_cast<int>(file);
}

HostState state_in_call(Int call) {
  switch (call) {
    case SYS_futex: return HostState::kLock;
    case SYS_nanosleep:
    case SYS_clock_nanosleep: return HostState::kAsleep;
    case -1:  // a page fault
    case SYS_read:
    case SYS_pread64:
    case SYS_readv:
    case SYS_preadv:
    case SYS_write:
    case SYS_pwrite64:
    case SYS_writev:
    case SYS_pwritev:
    case SYS_openat:
    case SYS_close:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_msync:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_getdents64:
    case SYS_io_getevents: return HostState::kIo;
    default: return HostState::kBlocked;
  }
}

// "running"; or the call's number, its six arguments, sp and pc; or -1, sp and pc.
void read_call(const std::string& text, ThreadLook& look) {
  look.state = HostState::kRunning;
  look.alive = text.starts_with("running");
  const std::vector<Int> words = numbers_in(text);
  if (words.size() < 3 || words.back() == 0) return;
  look.alive = true;
  look.state = state_in_call(words[0]);
  look.registers = {.pc = static_cast<std::uintptr_t>(words.back()),
                    .sp = static_cast<std::uintptr_t>(words[words.size() - 2])};
  // Python 3.10 sleeps in a select on nothing.
  if (words[0] == SYS_pselect6 && words[1] == 0) look.state = HostState::kAsleep;
  if (look.state != HostState::kLock || words.size() < 4) return;
  look.futex = words[1];
  constexpr int kContended = 2;
  look.may_be_mutex = (words[2] & FUTEX_CMD_MASK) == FUTEX_WAIT && words[3] == kContended;
}

void read_status(std::string_view text, ThreadLook& look) {
  const std::size_t name_end = text.rfind(") ");
  const std::string_view state = name_end < text.size() ? text.substr(name_end + 2, 1) : "X";
  look.alive = state != "X" && state != "Z";
  look.state = state == "R"   ? HostState::kRunning
               : state == "D" ? HostState::kIo
                              : HostState::kBlocked;
}

std::size_t page_size() { return sysconf(_SC_PAGESIZE); }

}  // namespace

Permissions prepare_probing() {
  constexpr long kCloseRange = 436;  // since Linux 5.9, and not in older headers
  constexpr int kUnshare = 2;
  const bool all = are_survivable({kCloseRange, SYS_process_vm_readv, SYS_perf_event_open}) == true;
  const auto may_try = [&](long call, bool if_unknown) {
    return all || are_survivable({call}).value_or(if_unknown);
  };
  // A copy of the program's output would keep a pipe open that it has closed.
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  constexpr int kFirst = STDERR_FILENO + 1;
#else
  constexpr int kFirst = 0;
#endif
  if (may_try(kCloseRange, false)) syscall(kCloseRange, kFirst, ~0U, kUnshare);
  Permissions granted;
  static constexpr int kProof = 1;
  granted.reading_memory =
      may_try(SYS_process_vm_readv, true) &&
      MemoryView(getpid()).at<int>(reinterpret_cast<std::uintptr_t>(&kProof)) == kProof;
#ifdef __x86_64__
  if (may_try(SYS_perf_event_open, false)) {
    const int file = open_perf(0, kSecond);
    granted.perf = file >= 0;
    close_file(file);
  }
#endif
  return granted;
}

std::vector<pid_t> children_of(pid_t process, Int thread) {
  const std::vector<Int> children =
      numbers_in(StatusFile(folder_of(process, thread) + "children").read());
  return {children.begin(), children.end()};
}

StatusFile::StatusFile(const std::string& path)
    : file_(static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC))),
      identity_(identify()) {}

StatusFile::~StatusFile() {
  if (is_ours()) close_file(file_);
}

std::pair<dev_t, ino_t> StatusFile::identify() const {
  struct stat facts{};
  syscall(SYS_fstat, file_, &facts);
  return {facts.st_dev, facts.st_ino};
}

std::string StatusFile::read() const {
  std::array<char, 2048> text;
  const long size = is_ours() ? syscall(SYS_pread64, file_, text.data(), text.size(), 0) : 0;
  return {text.data(), static_cast<std::size_t>(std::max(0L, size))};
}

ThreadProbe::ThreadProbe(pid_t process, Int thread)
    : thread_(thread),
      times_(folder_of(process, thread) + "schedstat"),
      has_calls_(!StatusFile(folder_of(process, thread) + "syscall").read().empty()),
      place_(folder_of(process, thread) + (has_calls_ ? "syscall" : "stat")) {}

ThreadProbe::~ThreadProbe() {
  if (ring_ != nullptr) munmap(ring_, page_size() + kRingBytes);
}

ThreadLook ThreadProbe::look() {
  // Its time on a core, its time waiting for one, and how often it got one. All 0 if not counted.
  const std::string times = times_.read();
  const std::vector<Int> numbers = numbers_in(times);
  ThreadLook look;
  look.knows_change = numbers.size() == 3 && numbers[2] > 0;
  if (look.knows_change) {
    look.unchanged = std::exchange(last_times_, times) == times;
    if (last_without_core_ >= 0) look.without_core = numbers[1] - last_without_core_;
    last_without_core_ = numbers[1];
  }
  const std::string place = place_.read();
  has_calls_ ? read_call(place, look) : read_status(place, look);
#ifndef __x86_64__
  look.registers = {};
#endif
  return look;
}

void ThreadProbe::take_stacks(Ns period, const std::function<void(const RunningStack&)>& visit) {
  if (!std::exchange(tried_ring_, true)) {
    // The mapping keeps the event alive, and is not inherited by a child.
    const int file = open_perf(thread_, period);
    const long ring = syscall(SYS_mmap, nullptr, page_size() + kRingBytes, PROT_READ | PROT_WRITE,
                              MAP_SHARED, file, 0L);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a system call gives an integer
    if (ring != -1) ring_ = reinterpret_cast<void*>(ring);
    close_file(file);
  }
  if (ring_ == nullptr) return;
  auto& control = *static_cast<perf_event_mmap_page*>(ring_);
  const std::byte* data = static_cast<const std::byte*>(ring_) + page_size();
  const auto copy = [&](std::uint64_t from, void* into, std::size_t size) {
    const std::size_t first = std::min(size, kRingBytes - from % kRingBytes);
    std::memcpy(into, data + from % kRingBytes, first);
    std::memcpy(static_cast<std::byte*>(into) + first, data, size - first);
  };
  struct Record {
    perf_event_header header;
    std::uint64_t time, abi, bp, sp, pc, size;
    std::array<std::byte, kStackBytes> stack;
    std::uint64_t used;
  } record;
  const std::uint64_t head = std::atomic_ref(control.data_head).load(std::memory_order_acquire);
  for (std::uint64_t tail = control.data_tail; tail < head; tail += record.header.size) {
    copy(tail, &record.header, sizeof record.header);
    if (record.header.size == 0) break;
    if (record.header.type != PERF_RECORD_SAMPLE || record.header.size != sizeof record) continue;
    copy(tail, &record, sizeof record);
    visit(
        {.time = static_cast<Ns>(record.time),
         .registers = {.pc = record.pc, .sp = record.sp, .bp = record.bp},
         .stack = std::span(record.stack).first(std::min<std::size_t>(record.used, kStackBytes))});
  }
  std::atomic_ref(control.data_tail).store(head, std::memory_order_release);
}

}  // namespace streamcheck::injection

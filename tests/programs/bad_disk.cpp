// Takes the place of pwrite, through which SQLite writes, in the program that it is linked into.
//   BAD_DISK=full:N  the Nth write and all later ones find no space
//   BAD_DISK=kill:N  the Nth write is half done when SIGKILL comes
//   BAD_DISK=slow:N  the first write takes N milliseconds

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string_view>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] ssize_t pwrite64(int file, const void* data,
                                                           std::size_t size, off64_t offset) {
  static std::atomic<long> writes{0};
  if (const char* setting = std::getenv("BAD_DISK")) {
    const std::string_view fault(setting, 4);
    const long number = std::strtol(setting + fault.size() + 1, nullptr, 10);
    const long count = ++writes;
    if (fault == "slow" && count == 1) usleep(number * 1000);
    if (fault == "full" && count >= number) {
      errno = ENOSPC;
      return -1;
    }
    if (fault == "kill" && count == number) {
      syscall(SYS_pwrite64, file, data, size / 2, offset);
      kill(getpid(), SIGKILL);
    }
  }
  return syscall(SYS_pwrite64, file, data, size, offset);
}

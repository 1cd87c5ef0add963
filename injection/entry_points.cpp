// The two functions that the library exports, and what it does at fork and at exit.

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "injection/guarded.h"
#include "injection/nvtx.h"
#include "injection/recorder.h"

namespace streamcheck::injection {
namespace {

std::atomic<bool> started{false};
std::atomic<Recorder*> recorder{nullptr};  // leaked: callbacks can come until the process is gone

// The child of a recorded process cannot use CUDA. Flushing there hangs, and the file is the
// parent's. A child forked before CUDA started gets a recording of its own.
void in_forked_child() {
  recorder = nullptr;
  guarded([] { ThreadLog::reset_after_fork(!started); });
}

void at_exit() {
  if (Recorder* active = recorder) guarded([&] { active->finish_gpu_work(); });
}

void start() {
  try {
    recorder = new Recorder;
    // After CUPTI is loaded, so that this runs before its own destructors.
    if (std::atexit(at_exit) != 0) complain("the end of this run will not be recorded");
  } catch (const std::exception& error) {
    complain(std::string("not recording: ") + error.what());
  }
}

[[gnu::constructor]] void on_load() { pthread_atfork(nullptr, nullptr, in_forked_child); }

[[gnu::destructor]] void on_unload() {
  if (Recorder* active = recorder) guarded([&] { active->finish(); });
}

}  // namespace
}  // namespace streamcheck::injection

// NOLINTBEGIN(readability-identifier-naming): the driver and NVTX choose these names

// Always 1: the program is to run whether or not we can record it.
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  using namespace streamcheck::injection;
  if (!started.exchange(true)) guarded(start);
  return 1;
}

extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    streamcheck::injection::NvtxExportTableGetter get_table) {
  return streamcheck::injection::install_nvtx_handlers(get_table) ? 1 : 0;
}

// NOLINTEND(readability-identifier-naming)

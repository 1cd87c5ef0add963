// Programs whose GPU waits for the host, in each way that samples can tell apart.

#include <dlfcn.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "tests/programs/gpu.h"
#include "tests/programs/scenes.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kSteps = 20;
constexpr auto kPause = 15ms;

[[gnu::noinline]] void decode(Clock::duration length) {
  for (const auto end = Clock::now() + length; Clock::now() < end;) {
  }
}

void launch_and_wait(const Gpu& gpu, CUstream stream, std::uint32_t microseconds = 1000) {
  LAUNCH(gpu.spin, stream, microseconds);
  check(cuStreamSynchronize(stream));  // <- holder
}

}  // namespace

void computes(long /*number*/) {
  const Gpu gpu;
  for (int step = 0; step < kSteps; ++step) {
    decode(kPause);                 // <- computes
    launch_and_wait(gpu, nullptr);  // <- wrapped
    launch_and_wait(gpu, nullptr, 10);
  }
}

void sleeps(long /*number*/) {
  const Gpu gpu;
  for (int step = 0; step < kSteps; ++step) {
    std::this_thread::sleep_for(kPause);  // <- sleeps
    launch_and_wait(gpu, nullptr);
  }
}

void reads(long /*number*/) {
  const Gpu gpu;
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) std::abort();
  std::thread source([&] {
    for (int step = 0; step < kSteps; ++step) {
      std::this_thread::sleep_for(kPause);
      if (write(ends[1], "x", 1) != 1) std::abort();
    }
  });
  for (int step = 0; step < kSteps; ++step) {
    if (char byte = 0; read(ends[0], &byte, 1) != 1) std::abort();  // <- reads
    launch_and_wait(gpu, nullptr);
  }
  source.join();
}

void shares_a_core(long /*number*/) {
  const Gpu gpu;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  std::atomic<bool> ended{false};
  std::array<std::thread, 3> rivals;
  for (std::thread& rival : rivals) {
    rival = std::thread([&] {
      while (!ended) decode(1ms);
    });
  }
  for (int step = 0; step < kSteps; ++step) {
    decode(4 * kPause);
    launch_and_wait(gpu, nullptr);
  }
  ended = true;
  for (std::thread& rival : rivals) rival.join();
}

void holds_a_lock(long /*number*/) {
  const Gpu gpu;
  std::mutex mutex;
  const auto serve = [&] {
    gpu.use();
    CUstream stream = Gpu::stream();
    for (int step = 0; step < kSteps; ++step) {
      std::unique_lock lock(mutex);  // <- waiter
      launch_and_wait(gpu, stream, 10'000);
      lock.unlock();
      std::this_thread::sleep_for(300us);
    }
  };
  std::thread other(serve);
  serve();
  other.join();
}

// For this many seconds, all that can change under a sampler.
void churns(long seconds) {
  const Gpu gpu;
  std::mutex mutex;
  for (const auto end = Clock::now() + std::chrono::seconds(seconds); Clock::now() < end;) {
    std::array<std::thread, 4> threads;
    for (std::thread& thread : threads) {
      thread = std::thread([&] {
        gpu.use();
        launch_and_wait(gpu, nullptr, 10);
        const std::scoped_lock lock(mutex);
        decode(3ms);
      });
    }
    if (void* library = dlopen("libresolv.so.2", RTLD_NOW)) dlclose(library);
    const pid_t child = fork();
    if (child == 0) _exit(0);
    waitpid(child, nullptr, 0);
    for (std::thread& thread : threads) thread.join();
  }
  say("sound");
}

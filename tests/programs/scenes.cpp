// `scenes NAME [NUMBER]` plays one way for a CUDA program to behave or to die. Tests find the lines
// that they expect in a report by the `<-` marks. Nothing here runs for more than five minutes.

#include "tests/programs/scenes.h"

#include <cudaProfiler.h>
#include <malloc.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tests/programs/busywork.h"
#include "tests/programs/gpu.h"

namespace {

using namespace std::chrono_literals;

constexpr int kKernels = 100;
constexpr std::uint32_t kLongKernel = 5'000'000;
// What a killed run may lose, and a little more.
constexpr auto kSettle = 600ms;

void work(const Gpu& gpu, long kernels = kKernels) {
  CUstream stream = Gpu::stream();
  for (long i = 0; i < kernels; ++i) LAUNCH(gpu.spin, stream, 0);  // <- work
  check(cuStreamSynchronize(stream));
}

void work_and_settle() {
  work(Gpu());
  say("worked");
  std::this_thread::sleep_for(kSettle);
}

void everything(long /*number*/) {
  const Gpu gpu;
  CUstream blocking = Gpu::stream();
  CUstream non_blocking = Gpu::stream(CU_STREAM_NON_BLOCKING);
  CUevent event = nullptr;
  check(cuEventCreate(&event, 0));
  std::vector<char> host(4096);
  CUdeviceptr device = 0;
  nvtxRangePushA("outer");
  check(cuMemAlloc(&device, host.size()));
  check(cuMemcpyHtoD(device, host.data(), host.size()));
  check(cuMemsetD8(device, 0, 512));
  nvtxRangePushA("inner");
  LAUNCH(gpu.spin, blocking, 20'000);
  check(cuEventRecord(event, blocking));
  check(cuStreamWaitEvent(non_blocking, event, 0));
  LAUNCH(gpu.endure, non_blocking, 20'000);
  nvtxRangePop();
  while (cuStreamQuery(non_blocking) == CUDA_ERROR_NOT_READY) {
  }
  check(cuMemcpyDtoH(host.data(), device, 256));
  check(cuMemFree(device));
  nvtxRangePop();
}

// Four streams, with a launch on the default stream between any two unless `fixed`.
void four_streams(long fixed) {
  const Gpu gpu;
  const std::array streams{Gpu::stream(), Gpu::stream(), Gpu::stream(), Gpu::stream()};
  for (int i = 0; i < 32; ++i) {
    LAUNCH(gpu.spin, streams.at(i % 4), 10'000);
    if (fixed == 0) LAUNCH(gpu.spin, nullptr, 0);  // <- null-stream
  }
  check(cuCtxSynchronize());
}

void on_threads(long count, const std::function<void()>& body) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (long i = 0; i < count; ++i) threads.emplace_back(body);
  for (std::thread& thread : threads) thread.join();
}

void storm(long launches) {
  const Gpu gpu;
  on_threads(4, [&] {
    gpu.use();
    work(gpu, launches / 4);
  });
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  say("peak MiB " + std::to_string(usage.ru_maxrss / 1024));
}

// Two callers reach one launch with stacks of the same depth, which differ only far from the top.
[[gnu::noinline]] void launch_at_depth(const Gpu& gpu, CUfunction kernel, int depth) {
  if (depth > 0) {
    launch_at_depth(gpu, kernel, depth - 1);
  } else {
    LAUNCH(kernel, nullptr, 0);
  }
  asm volatile("");  // no tail call
}

void twin_stacks(long with_threads) {
  const Gpu gpu;
  for (int i = 0; i < kKernels; ++i) {
    const auto step = [&] {
      gpu.use();
      launch_at_depth(gpu, gpu.spin, 4);                  // <- first-caller
      if (i % 3 == 0) launch_at_depth(gpu, gpu.spin, 4);  // <- second-caller
    };
    with_threads != 0 ? std::thread(step).join() : step();
  }
  check(cuCtxSynchronize());
}

void short_threads(long count) {
  const Gpu gpu;
  for (long i = 0; i < count; i += 10) {
    on_threads(10, [&] {
      gpu.use();
      LAUNCH(gpu.spin, nullptr, 0);
    });
  }
  check(cuCtxSynchronize());
}

// Finished work shares its buffer with a long kernel, for which two threads wait.
void hang(long /*number*/) {
  const Gpu gpu;
  CUstream slow = Gpu::stream(CU_STREAM_NON_BLOCKING);
  work(gpu, 1);
  LAUNCH(gpu.endure, slow, kLongKernel);  // <- long-kernel
  work(gpu, kKernels - 1);
  std::thread polling([&] {
    gpu.use();
    while (cuStreamQuery(slow) == CUDA_ERROR_NOT_READY) {  // <- polling
    }
  });
  say("worked");
  check(cuStreamSynchronize(slow));  // <- stuck
  polling.join();
}

void in_child(const std::function<void()>& body) {
  if (const pid_t child = fork(); child != 0) {
    int status = 0;
    waitpid(child, &status, 0);
    say("child ended with " + std::to_string(status));
    return;
  }
  body();
  std::exit(0);
}

void fork_after(long /*number*/) {
  const Gpu gpu;
  work(gpu);
  in_child([] { nvtxRangePushA("in the child"); });
  in_child([] { _exit(0); });
  in_child([] { execlp("true", "true", nullptr); });
  work(gpu);
}

// While the recorder's threads are starting.
void fork_naming(long children) {
  const Gpu gpu;
  for (long i = 0; i < children; ++i) {
    in_child([] {
      alarm(10);
      nvtxNameOsThreadA(getpid(), "child");
      _exit(0);
    });
  }
}

void fork_before(long /*number*/) {
  nvtxRangePushA("before CUDA");
  for (int i = 0; i < 2; ++i) in_child([] { work(Gpu()); });
  nvtxRangePop();
}

void illegal_access(long /*number*/) {
  const Gpu gpu;
  work(gpu);
  LAUNCH(gpu.crash, nullptr, 0);  // <- crash
  check(cuCtxSynchronize());
}

// Launches from a blocking and a non-blocking stream, with a sync after each, until stdin ends.
void serve(long microseconds) {
  const Gpu gpu;
  const std::array streams{Gpu::stream(), Gpu::stream(CU_STREAM_NON_BLOCKING)};
  Busywork busywork(/*threads=*/microseconds > 0 ? 4 : 0);
  nvtxRangePushA("serving");
  serve_until_eof([&] {
    nvtxRangePushA("round");
    for (CUstream stream : streams) {
      for (int i = 0; i < (microseconds > 0 ? 1 : 500); ++i) LAUNCH(gpu.spin, stream, microseconds);
      check(cuStreamSynchronize(stream));  // <- serving
    }
    nvtxRangePop();
  });
  say(busywork.finish() ? "sound" : "corrupted");
}

// Three parts of 100 kernels each, the second of them marked in both ways.
void three_parts(long pause_ms) {
  const Gpu gpu;
  work(gpu);
  std::this_thread::sleep_for(pause_ms * 1ms);
  check(cuProfilerStart());
  nvtxRangePushA("middle");
  CUstream stream = Gpu::stream(CU_STREAM_NON_BLOCKING);
  for (int i = 0; i < kKernels; ++i) LAUNCH(gpu.endure, stream, 100);
  nvtxRangePop();
  check(cuProfilerStop());
  std::this_thread::sleep_for(pause_ms * 1ms);
  work(gpu);
  check(cuCtxSynchronize());
  say("worked");
}

// Only for the stand-in, which takes any text for a module and any pointer for a graph.
void hidden_order(long /*number*/) {
  const Gpu gpu;
  CUstream stream = Gpu::stream();
  check(cuStreamWriteValue32(stream, 0, 1, 0));
  check(cuStreamWaitValue32(stream, 0, 1, 0));
  CUmodule module = nullptr;
  check(cuModuleLoadData(&module, "calls __cudaCDP2LaunchDeviceV2"));
  CUgraphExec graph = nullptr;
  check(cuGraphInstantiateWithFlags(&graph, nullptr, CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH));
  check(cuProfilerStart());
  work(gpu);
}

// Made before CUDA starts, so it is destroyed after the recorder's exit handler has run.
struct LateUser {
  const Gpu* gpu = nullptr;
  LateUser() = default;
  LateUser(const LateUser&) = delete;
  LateUser& operator=(const LateUser&) = delete;
  ~LateUser() {
    if (gpu == nullptr) return;
    cuCtxSynchronize();
    say("destroyed");
  }
} late_user;

const std::map<std::string, std::function<void(long)>>& scenes() {
  static const std::map<std::string, std::function<void(long)>> kScenes{
      {"work",
       [](long status) {
         work(Gpu());
         say("worked");
         std::exit(static_cast<int>(status));
       }},
      {"no-work", [](long) { const Gpu gpu; }},
      {"everything", everything},
      {"four-streams", four_streams},
      {"storm", storm},
      {"serve", serve},
      {"mixed-storm", mixed_storm},
      {"own-tool", own_tool},
      {"fork-naming", fork_naming},
      {"annotated", annotated},
      {"one-rank", one_rank},
      {"clock-step", clock_step},
      {"results", results},
      {"large-uploads", large_uploads},
      {"hand-over", hand_over},
      {"hidden-order", hidden_order},
      {"three-parts", three_parts},
      {"twin-stacks", twin_stacks},
      {"short-threads", short_threads},
      {"heap-after-threads",
       [](long count) {
         short_threads(count);
         say("heap KiB " + std::to_string(mallinfo2().uordblks / 1024));
       }},
      {"_exit",
       [](long) {
         work_and_settle();
         _exit(7);
       }},
      {"abort",
       [](long) {
         work_and_settle();
         std::abort();
       }},
      {"segfault",
       [](long) {
         work_and_settle();
         kill(getpid(), SIGSEGV);
       }},
      {"sleep",
       [](long) {
         work_and_settle();
         std::this_thread::sleep_for(30s);
       }},
      {"exec",
       [](long) {
         work_and_settle();
         execl("/proc/self/exe", "scenes", "work", nullptr);
       }},
      {"hang", hang},
      {"fork-after", fork_after},
      {"fork-before", fork_before},
      {"reset",
       [](long) {
         work(Gpu());
         check(cuDevicePrimaryCtxReset(0));
         work(Gpu());
       }},
      {"exit-running",
       [](long) {
         const Gpu gpu;
         work(gpu);
         LAUNCH(gpu.endure, nullptr, kLongKernel);
       }},
      {"destructor",
       [](long) {
         late_user.gpu = new Gpu;
         work(*late_user.gpu);
       }},
      {"stand-in-graphs",
       [](long launches) {
         const Gpu gpu;
         CUstream stream = Gpu::stream();
         for (long i = 0; i < launches; ++i) check(cuGraphLaunch(nullptr, stream));
         check(cuStreamSynchronize(stream));
       }},
      {"illegal-access", illegal_access},
      {"computes", computes},
      {"sleeps", sleeps},
      {"reads", reads},
      {"shares-a-core", shares_a_core},
      {"holds-a-lock", holds_a_lock},
      {"churns", churns},
      {"slow-work", [](long rounds) {
         const Gpu gpu;
         for (long i = 0; i < rounds; ++i) {
           work(gpu, 1000);
           std::this_thread::sleep_for(50ms);
         }
         say("worked");
       }}};
  return kScenes;
}

}  // namespace

void say(const std::string& line) {
  std::puts(line.c_str());
  if (std::fflush(stdout) != 0) std::abort();
}

void serve_until_eof(const std::function<void()>& round) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  say("ready " + std::to_string(getpid()));
  std::atomic<bool> ended{false};
  std::thread waiter([&] {
    while (std::getchar() != EOF) {
    }
    ended = true;
  });
  const auto deadline = std::chrono::steady_clock::now() + 5min;
  while (!ended && std::chrono::steady_clock::now() < deadline) round();
  waiter.join();
}

int main(int argc, char** argv) {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const auto scene = scenes().find(argc > 1 ? argv[1] : "");
  if (scene == scenes().end()) {
    say("no such scene");
    return 2;
  }
  scene->second(argc > 2 ? std::strtol(argv[2], nullptr, 10) : 0);
}

#pragma once

// What the examples share. Each has one planted cause, on the line marked `<- cause`, and with
// --fixed runs the usual fix instead. The timed part is the NVTX range `work`.

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(call) check((call), #call)

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
  std::exit(1);
}

inline bool has_flag(int argc, char** argv, const char* flag) {
  for (int i = 1; i < argc; ++i) {
    if (std::strcmp(argv[i], flag) == 0) return true;
  }
  return false;
}

constexpr std::size_t kMebibyte = std::size_t{1} << 20;
constexpr int kRounds = 32;
constexpr int kStreams = 4;

__device__ inline void spin(int microseconds) {
  const auto now = [] {
    unsigned long long nanoseconds = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  };
  for (const auto start = now(); now() - start < microseconds * 1000ULL;) {
  }
}

// Stands for real work. With a small grid it leaves most of the GPU free.
static __global__ void compute(int microseconds) { spin(microseconds); }

// Stands for real work on the CPU.
inline void compute_on_host(int microseconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(microseconds);
  while (std::chrono::steady_clock::now() < end) {
  }
}

inline std::vector<cudaStream_t> make_streams(int count = kStreams,
                                              unsigned int flags = cudaStreamDefault) {
  std::vector<cudaStream_t> streams(count);
  for (cudaStream_t& stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return streams;
}

inline char* device_buffer(std::size_t bytes) {
  char* buffer = nullptr;
  CHECK(cudaMalloc(&buffer, bytes));
  return buffer;
}

inline char* host_buffer(std::size_t bytes, bool pinned) {
  char* buffer = nullptr;
  if (pinned) {
    CHECK(cudaMallocHost(&buffer, bytes));
  } else {
    buffer = new char[bytes];
  }
  std::memset(buffer, 1, bytes);
  return buffer;
}

// Times its own lifetime, to the end of the GPU work issued in it, and prints the result.
class TimedWork {
 public:
  TimedWork() {
    compute<<<1, 1>>>(0);  // loads the kernel
    CHECK(cudaDeviceSynchronize());
    nvtxRangePushA("work");
    start_ = std::chrono::steady_clock::now();
  }
  ~TimedWork() {
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    const std::chrono::duration<double, std::milli> took =
        std::chrono::steady_clock::now() - start_;
    nvtxRangePop();
    std::printf("work took %.3f ms\n", took.count());
  }
  TimedWork(const TimedWork&) = delete;
  TimedWork& operator=(const TimedWork&) = delete;

 private:
  std::chrono::steady_clock::time_point start_;
};

// One tiny launch on the default stream makes four other streams take turns.
// Two look-alikes lose nothing to it: --non-blocking streams, and kernels that fill the GPU
// (--full).

#include "example.cuh"

__global__ void log_progress() {}

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const bool non_blocking = has_flag(argc, argv, "--non-blocking");
  const bool full = has_flag(argc, argv, "--full");
  const auto streams = make_streams(kStreams, non_blocking ? cudaStreamNonBlocking : 0);
  const int blocks = full ? 4096 : 4;
  const int threads = full ? 1024 : 128;
  log_progress<<<1, 1>>>();

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    cudaStream_t stream = streams[i % kStreams];
    compute<<<blocks, threads, 0, stream>>>(full ? 100 : 1000);
    if (fixed) {
      log_progress<<<1, 1, 0, stream>>>();
    } else {
      log_progress<<<1, 1>>>();  // <- null-stream
    }
  }
}

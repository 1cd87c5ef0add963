// A pinned staging buffer for each launch. cudaFreeHost waits for the whole device.

#include "example.cuh"

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const auto streams = make_streams();
  char* staging = fixed ? host_buffer(kStreams * kMebibyte, /*pinned=*/true) : nullptr;

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    if (!fixed) CHECK(cudaMallocHost(&staging, kMebibyte));
    compute<<<4, 128, 0, streams[i % kStreams]>>>(2000);
    if (!fixed) CHECK(cudaFreeHost(staging));  // <- pinning-in-loop
  }
}

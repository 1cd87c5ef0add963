// A scratch buffer for each launch. cudaFree waits for the whole device.

#include "example.cuh"

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const auto streams = make_streams();
  char* scratch = fixed ? device_buffer(kStreams * kMebibyte) : nullptr;

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    if (!fixed) CHECK(cudaMalloc(&scratch, kMebibyte));
    compute<<<4, 128, 0, streams[i % kStreams]>>>(1000);
    if (!fixed) CHECK(cudaFree(scratch));  // <- alloc-in-loop
  }
}

// cudaMemcpy holds the host until the copy is done, although the memory is pinned.

#include "example.cuh"

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const auto streams = make_streams();
  const std::size_t bytes = 4096;
  char* device = device_buffer(bytes);
  char* host = host_buffer(bytes * kRounds, /*pinned=*/true);

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    cudaStream_t stream = streams[i % kStreams];
    compute<<<4, 128, 0, stream>>>(1000);
    if (fixed) {
      CHECK(cudaMemcpyAsync(host + i * bytes, device, bytes, cudaMemcpyDefault, stream));
    } else {
      CHECK(cudaMemcpy(host + i * bytes, device, bytes, cudaMemcpyDefault));  // <- blocking-copy
    }
  }
}

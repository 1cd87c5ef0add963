// An asynchronous download into ordinary memory returns only when its stream has drained.

#include "example.cuh"

int main(int argc, char** argv) {
  const auto streams = make_streams();
  const std::size_t bytes = kMebibyte;
  char* device = device_buffer(bytes * kRounds);
  char* host = host_buffer(bytes * kRounds, /*pinned=*/has_flag(argc, argv, "--fixed"));
  CHECK(cudaMemcpy(host, device, bytes, cudaMemcpyDefault));

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    cudaStream_t stream = streams[i % kStreams];
    char* to = host + i * bytes;
    const char* from = device + i * bytes;
    compute<<<4, 128, 0, stream>>>(1000);
    CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));  // <- pageable-memory
  }
}

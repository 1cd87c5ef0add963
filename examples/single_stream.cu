// Upload, kernel and download of every slice on one stream: the copy engines and SMs take turns.

#include "example.cuh"

int main(int argc, char** argv) {
  const int stream_count = has_flag(argc, argv, "--fixed") ? kStreams : 1;
  const auto streams = make_streams(stream_count);
  const std::size_t bytes = 8 * kMebibyte;
  char* device = device_buffer(bytes * kRounds);
  char* host = host_buffer(bytes * kRounds, /*pinned=*/true);
  const auto kind = cudaMemcpyDefault;
  // Each kernel fills the GPU, as a real one over a slice would.
  cudaDeviceProp gpu{};
  CHECK(cudaGetDeviceProperties(&gpu, 0));
  const int blocks = gpu.multiProcessorCount * (gpu.maxThreadsPerMultiProcessor / 512);

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    cudaStream_t stream = streams[i % stream_count];
    const std::size_t at = i * bytes;
    CHECK(cudaMemcpyAsync(device + at, host + at, bytes, kind, stream));  // <- single-stream
    compute<<<blocks, 512, 0, stream>>>(400);
    CHECK(cudaMemcpyAsync(host + at, device + at, bytes / 2, kind, stream));
  }
}

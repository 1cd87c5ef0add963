// A vector add in pinned slices, a stream for each. It is all copying, so streams gain little:
// compare with --one-stream.

#include "example.cuh"

__global__ void add(const float* a, const float* b, float* sum) {
  const unsigned int i = blockIdx.x * blockDim.x + threadIdx.x;
  sum[i] = a[i] + b[i];
}

int main(int argc, char** argv) {
  const int stream_count = has_flag(argc, argv, "--one-stream") ? 1 : kStreams;
  const auto streams = make_streams(stream_count);
  const std::size_t count = 4 * kMebibyte;
  const std::size_t bytes = count * sizeof(float);
  auto* host = reinterpret_cast<float*>(host_buffer(3 * bytes * kStreams, /*pinned=*/true));
  auto* device = reinterpret_cast<float*>(device_buffer(3 * bytes * kStreams));
  add<<<1, 1>>>(device, device, device);

  const TimedWork work;
  for (int slice = 0; slice < kStreams; ++slice) {
    cudaStream_t stream = streams[slice % stream_count];
    float* from = host + 3 * count * slice;
    float* to = device + 3 * count * slice;
    CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
    CHECK(cudaMemcpyAsync(to + count, from + count, bytes, cudaMemcpyDefault, stream));
    add<<<count / 256, 256, 0, stream>>>(to, to + count, to + 2 * count);
    CHECK(cudaMemcpyAsync(from + 2 * count, to + 2 * count, bytes, cudaMemcpyDefault, stream));
  }
}

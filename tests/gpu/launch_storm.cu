// 200,000 empty kernels from four threads.

#include <thread>

#include "example.cuh"

constexpr int kLaunchesPerThread = 50'000;

int main() {
  const auto streams = make_streams();
  std::vector<std::thread> threads;
  threads.reserve(streams.size());
  for (cudaStream_t stream : streams) {
    threads.emplace_back([stream] {
      for (int i = 0; i < kLaunchesPerThread; ++i) compute<<<1, 1, 0, stream>>>(0);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(cudaDeviceSynchronize());
}

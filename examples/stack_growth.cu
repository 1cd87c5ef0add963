// A kernel with a large stack makes the driver grow its local memory pool, on an idle device only.

#include "example.cuh"

__global__ void deep(int microseconds, int* out) {
  constexpr int kWords = 4096;
  volatile int stack[kWords];
  for (int i = 0; i < kWords; ++i) stack[i] = i;
  spin(microseconds);
  if (out != nullptr) *out = stack[microseconds % kWords];
}

int main(int argc, char** argv) {
  const auto streams = make_streams(2);
  cudaFuncAttributes attributes{};
  CHECK(cudaFuncGetAttributes(&attributes, deep));
  if (has_flag(argc, argv, "--fixed")) deep<<<1, 32>>>(0, nullptr);

  const TimedWork work;
  compute<<<4, 128, 0, streams[0]>>>(10'000);
  deep<<<1, 32, 0, streams[1]>>>(10'000, nullptr);  // <- stack-growth
}

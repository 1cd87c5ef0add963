// A kernel is loaded at its first launch, and then starts only when all earlier work has ended.

#include "example.cuh"

__global__ void second_stage(int microseconds) { spin(microseconds); }

int main(int argc, char** argv) {
  const auto streams = make_streams(2);
  if (has_flag(argc, argv, "--fixed")) {
    cudaFuncAttributes attributes{};
    CHECK(cudaFuncGetAttributes(&attributes, second_stage));
  }

  const TimedWork work;
  compute<<<4, 128, 0, streams[0]>>>(10'000);
  second_stage<<<4, 128, 0, streams[1]>>>(10'000);  // <- lazy-loading
}

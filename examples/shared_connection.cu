// Sixteen streams share the default eight hardware connections, so half of them queue.

#include "example.cuh"

int main(int argc, char** argv) {
  // The driver reads this at the first CUDA call.
  if (has_flag(argc, argv, "--fixed")) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
  const auto streams = make_streams(16);

  const TimedWork work;
  for (cudaStream_t stream : streams) {
    for (int i = 0; i < 8; ++i) compute<<<1, 32, 0, stream>>>(1000);  // <- shared-connection
  }
}

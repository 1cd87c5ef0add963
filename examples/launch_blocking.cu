// CUDA_LAUNCH_BLOCKING, left over from debugging, makes every launch wait for its kernel.

#include "example.cuh"

int main(int argc, char** argv) {
  // The driver reads this at the first CUDA call.
  setenv("CUDA_LAUNCH_BLOCKING", has_flag(argc, argv, "--fixed") ? "0" : "1", 1);
  const auto streams = make_streams();

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    compute<<<4, 128, 0, streams[i % kStreams]>>>(1000);  // <- launch-blocking
  }
}

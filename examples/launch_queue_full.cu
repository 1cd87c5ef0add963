// The first stream's launches fill its queue and block the host, while the second has nothing.

#include "example.cuh"

constexpr int kLaunches = 4000;

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const auto streams = make_streams(2);

  const TimedWork work;
  for (int i = 0; i < 2 * kLaunches; ++i) {
    cudaStream_t stream = streams[fixed ? i % 2 : i / kLaunches];
    compute<<<1, 32, 0, stream>>>(40);  // <- launch-queue-full
  }
}

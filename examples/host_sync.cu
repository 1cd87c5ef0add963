// Waiting for each launch keeps the next stream from getting its own.

#include "example.cuh"

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const auto streams = make_streams();

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    cudaStream_t stream = streams[i % kStreams];
    compute<<<4, 128, 0, stream>>>(1000);
    if (!fixed) CHECK(cudaStreamSynchronize(stream));  // <- host-sync
  }
}

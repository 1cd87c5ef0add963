// Asking until a stream is done is a sync by another name.

#include "example.cuh"

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const auto streams = make_streams();

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    cudaStream_t stream = streams[i % kStreams];
    compute<<<4, 128, 0, stream>>>(1000);
    while (!fixed && cudaStreamQuery(stream) == cudaErrorNotReady) {  // <- host-sync
    }
  }
}

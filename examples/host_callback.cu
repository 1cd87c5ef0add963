// A stream waits for its host function, and the host functions of all streams run one at a time.

#include "example.cuh"

void CUDART_CB summarize(void* /*data*/) { compute_on_host(1000); }

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const auto streams = make_streams();

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    cudaStream_t stream = streams[i % kStreams];
    compute<<<4, 128, 0, stream>>>(1000);
    if (!fixed) CHECK(cudaLaunchHostFunc(stream, summarize, nullptr));  // <- host-callback
  }
}

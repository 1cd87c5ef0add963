// Two streams hand work back and forth through events, so they take turns.
// With --sync the host waits too, which costs next to nothing more.

#include "example.cuh"

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const bool sync = has_flag(argc, argv, "--sync");
  const auto streams = make_streams(2);
  cudaEvent_t done = nullptr;
  CHECK(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    cudaStream_t stream = streams[i % 2];
    if (!fixed) CHECK(cudaStreamWaitEvent(stream, done));  // <- event-wait
    compute<<<4, 128, 0, stream>>>(1000);
    CHECK(cudaEventRecord(done, stream));
    if (sync) CHECK(cudaStreamSynchronize(stream));
  }
}

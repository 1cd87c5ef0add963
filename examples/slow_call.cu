// Instantiating the same graph for every launch takes longer than running it.

#include "example.cuh"

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  cudaStream_t stream = make_streams(1).front();
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 100; ++i) compute<<<4, 128, 0, stream>>>(1);
  CHECK(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t runnable = nullptr;
  CHECK(cudaGraphInstantiate(&runnable, graph, 0));
  CHECK(cudaGraphLaunch(runnable, stream));

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    if (!fixed) CHECK(cudaGraphInstantiate(&runnable, graph, 0));  // <- slow-call
    CHECK(cudaGraphLaunch(runnable, stream));
  }
}

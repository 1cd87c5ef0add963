// Thousands of kernels that each end before the next can be launched.

#include "example.cuh"

constexpr int kBatches = 40;
constexpr int kKernelsPerBatch = 100;

void launch_batch(cudaStream_t stream) {
  for (int i = 0; i < kKernelsPerBatch; ++i) {
    compute<<<4, 128, 0, stream>>>(1);  // <- short-kernels
  }
}

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  cudaStream_t stream = make_streams(1).front();
  cudaGraphExec_t batch = nullptr;
  if (fixed) {
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_batch(stream);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&batch, graph, 0));
    CHECK(cudaGraphLaunch(batch, stream));
  }

  const TimedWork work;
  for (int i = 0; i < kBatches; ++i) {
    if (fixed) {
      CHECK(cudaGraphLaunch(batch, stream));
    } else {
      launch_batch(stream);
    }
  }
}

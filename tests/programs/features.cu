// Less common ways to use CUDA, one for each flag.

#include <thrust/device_ptr.h>
#include <thrust/reduce.h>

#include <atomic>
#include <thread>

#include "example.cuh"

namespace {

// A graph of a fork and a join, captured from two streams and launched eight times.
void graph() {
  const auto streams = make_streams(2);
  cudaEvent_t event = nullptr;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  const TimedWork work;
  CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
  compute<<<1, 32, 0, streams[0]>>>(100);
  CHECK(cudaEventRecord(event, streams[0]));
  CHECK(cudaStreamWaitEvent(streams[1], event));
  compute<<<1, 32, 0, streams[0]>>>(1000);
  compute<<<1, 32, 0, streams[1]>>>(2000);
  CHECK(cudaEventRecord(event, streams[1]));
  CHECK(cudaStreamWaitEvent(streams[0], event));
  compute<<<1, 32, 0, streams[0]>>>(200);
  cudaGraph_t captured = nullptr;
  CHECK(cudaStreamEndCapture(streams[0], &captured));
  cudaGraphExec_t runnable = nullptr;
  CHECK(cudaGraphInstantiate(&runnable, captured, 0));
  for (int i = 0; i < 8; ++i) CHECK(cudaGraphLaunch(runnable, streams[0]));
}

// Four threads, each on the default stream that it is given.
void threads_on(cudaStream_t stream) {
  const TimedWork work;
  std::vector<std::thread> threads;
  threads.reserve(kStreams);
  for (int i = 0; i < kStreams; ++i) {
    threads.emplace_back([stream] {
      for (int j = 0; j < 8; ++j) compute<<<4, 128, 0, stream>>>(2000);  // <- threads
      CHECK(cudaStreamSynchronize(stream));
    });
  }
  for (std::thread& thread : threads) thread.join();
}

__global__ void early_trigger(int microseconds) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  spin(microseconds);
}

// Programmatic dependent launch: kernels of one stream overlap.
void dependent_launch() {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{4, 128, 0, make_streams(1).front(), &attribute, 1};
  early_trigger<<<1, 1>>>(0);
  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    CHECK(cudaLaunchKernelEx(&config, early_trigger, 500));
    if (i % 2 == 1) compute<<<4, 128, 0, config.stream>>>(500);
  }
}

// thrust::reduce allocates, waits and frees on every call.
void thrust_calls() {
  const auto streams = make_streams(kStreams, cudaStreamNonBlocking);
  const int count = 1 << 20;
  const thrust::device_ptr<int> data(reinterpret_cast<int*>(device_buffer(count * sizeof(int))));
  int sum = thrust::reduce(data, data + count);
  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    compute<<<4, 128, 0, streams[i % kStreams]>>>(1000);
    sum = thrust::reduce(data, data + count, sum);  // <- thrust
  }
}

// One thread's cudaFree waits for the device while another thread allocates and launches.
void held_up() {
  const auto streams = make_streams(2, cudaStreamNonBlocking);
  std::vector<char*> buffers(8);
  for (char*& buffer : buffers) buffer = device_buffer(64 * kMebibyte);
  const TimedWork work;
  std::atomic<bool> done{false};
  std::thread other([&] {
    for (char* buffer : buffers) {
      compute<<<4, 128, 0, streams[1]>>>(5000);
      CHECK(cudaFree(buffer));  // <- held-up
    }
    done = true;
  });
  while (!done) {
    compute_on_host(10);
    device_buffer(256);
    compute<<<4, 128, 0, streams[0]>>>(10);
  }
  other.join();
}

__global__ void last_stage(int microseconds) { spin(microseconds); }

// More streams than connections, and then a kernel's first launch while they are busy.
void two_settings() {
  const auto streams = make_streams(17);
  const TimedWork work;
  for (int stream = 0; stream < 16; ++stream) {
    for (int i = 0; i < 8; ++i) compute<<<1, 32, 0, streams[stream]>>>(2000);
  }
  last_stage<<<1, 32, 0, streams[16]>>>(16'000);
}

}  // namespace

int main(int argc, char** argv) {
  if (has_flag(argc, argv, "--graph")) graph();
  if (has_flag(argc, argv, "--legacy-threads")) threads_on(cudaStreamLegacy);
  if (has_flag(argc, argv, "--per-thread")) threads_on(cudaStreamPerThread);
  if (has_flag(argc, argv, "--dependent-launch")) dependent_launch();
  if (has_flag(argc, argv, "--thrust")) thrust_calls();
  if (has_flag(argc, argv, "--held-up")) held_up();
  if (has_flag(argc, argv, "--two-settings")) two_settings();
}

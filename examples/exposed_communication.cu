// Two ranks multiply matrices and sum the products. Events chain each product and its all-reduce,
// so the two take turns. The fix does both in chunks. With one GPU, the ranks share it.

#include <cublas_v2.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

#include "example.cuh"

void check(ncclResult_t status, const char* call) {
  if (status == ncclSuccess) return;
  std::fprintf(stderr, "%s: %s\n", call, ncclGetErrorString(status));
  std::exit(1);
}

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  std::fprintf(stderr, "%s: %s\n", call, cublasGetStatusString(status));
  std::exit(1);
}

// Returns in both ranks.
ncclComm_t start_ranks() {
  int ends[2];
  if (pipe(ends) != 0) std::exit(1);
  const int rank = fork() == 0 ? 1 : 0;
  setenv("RANK", std::to_string(rank).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  int gpus = 0;
  CHECK(cudaGetDeviceCount(&gpus));
  CHECK(cudaSetDevice(rank % gpus));
  // NCCL accepts a shared GPU only from ranks that claim different hosts.
  if (gpus == 1) setenv("NCCL_HOSTID", std::to_string(rank).c_str(), 1);
  ncclUniqueId id{};
  if (rank == 0) CHECK(ncclGetUniqueId(&id));
  if ((rank == 0 ? write(ends[1], &id, sizeof id) : read(ends[0], &id, sizeof id)) != sizeof id)
    std::exit(1);
  ncclComm_t ranks = nullptr;
  CHECK(ncclCommInitRank(&ranks, 2, id, rank));
  return ranks;
}

int main(int argc, char** argv) {
  constexpr std::size_t kSide = 4096, kDepth = 32768;
  constexpr int kLayers = 8;
  const std::size_t chunks = has_flag(argc, argv, "--fixed") ? 4 : 1, columns = kSide / chunks;
  const float one = 1, zero = 0;
  const ncclComm_t ranks = start_ranks();
  const auto floats = [](std::size_t count) {
    char* buffer = device_buffer(count * sizeof(float));
    CHECK(cudaMemset(buffer, 0, count * sizeof(float)));
    return reinterpret_cast<float*>(buffer);
  };
  float *weights = floats(kSide * kDepth), *input = floats(kDepth * kSide);
  float* output = floats(kSide * kSide);
  const auto streams = make_streams(2, cudaStreamNonBlocking);
  const cudaStream_t math = streams[0], network = streams[1];
  cudaEvent_t multiplied = nullptr, summed = nullptr;
  CHECK(cudaEventCreateWithFlags(&multiplied, cudaEventDisableTiming));
  CHECK(cudaEventCreateWithFlags(&summed, cudaEventDisableTiming));
  cublasHandle_t blas = nullptr;
  CHECK(cublasCreate(&blas));
  CHECK(cublasSetStream(blas, math));

  const auto layer = [&] {
    for (std::size_t first = 0; first < kSide; first += columns) {
      float* part = output + first * kSide;
      CHECK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, kSide, columns, kDepth, &one, weights,
                        kSide, input + first * kDepth, kDepth, &zero, part, kSide));
      CHECK(cudaEventRecord(multiplied, math));
      CHECK(cudaStreamWaitEvent(network, multiplied));
      CHECK(ncclAllReduce(part, part, kSide * columns,  // <- exposed-communication
                          ncclFloat, ncclSum, ranks, network));
    }
    CHECK(cudaEventRecord(summed, network));
    CHECK(cudaStreamWaitEvent(math, summed));
    CHECK(cudaMemcpyAsync(input, output, kSide * kSide * sizeof(float), cudaMemcpyDefault, math));
  };
  CHECK(cudaDeviceSynchronize());
  layer();
  {
    const TimedWork work;
    for (int i = 0; i < kLayers; ++i) layer();
  }
  CHECK(ncclCommDestroy(ranks));
  wait(nullptr);
}

// By default a memory pool gives its memory back at every sync, and must then fetch it again.

#include <cstdint>

#include "example.cuh"

int main(int argc, char** argv) {
  cudaStream_t stream = make_streams(1).front();
  if (has_flag(argc, argv, "--fixed")) {
    cudaMemPool_t pool = nullptr;
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    std::uint64_t keep = UINT64_MAX;
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  }
  const std::size_t bytes = 256 * kMebibyte;
  void* scratch = nullptr;
  CHECK(cudaMallocAsync(&scratch, bytes, stream));
  CHECK(cudaFreeAsync(scratch, stream));

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    CHECK(cudaMallocAsync(&scratch, bytes, stream));  // <- pool-release
    compute<<<4, 128, 0, stream>>>(200);
    CHECK(cudaFreeAsync(scratch, stream));
    CHECK(cudaStreamSynchronize(stream));
  }
}

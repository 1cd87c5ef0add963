// A table that never changes is uploaded before every kernel.

#include "example.cuh"

static __global__ void look_up(const char* table, char* found, int microseconds) {
  found[threadIdx.x] = table[found[threadIdx.x] & 1];
  spin(microseconds);
}

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  cudaStream_t stream = make_streams(1).front();
  const std::size_t bytes = 32 * kMebibyte;
  char* table = device_buffer(bytes);
  char* found = device_buffer(kMebibyte);
  const char* host = host_buffer(bytes, /*pinned=*/true);
  const auto kind = cudaMemcpyDefault;
  CHECK(cudaMemcpy(table, host, bytes, kind));
  look_up<<<1, 1>>>(table, found, 0);

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    if (!fixed) CHECK(cudaMemcpyAsync(table, host, bytes, kind, stream));  // <- redundant-copy
    look_up<<<4, 128, 0, stream>>>(table, found, 500);
  }
}

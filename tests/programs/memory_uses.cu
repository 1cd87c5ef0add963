// Takes memory in every way, and hands it to work in every way. Each allocation has a size of its
// own, by which a test knows it. It prints "sound" if all results are right.

#include <cuda.h>
#include <unistd.h>

#include <array>

#include "example.cuh"

namespace {

struct Pair {
  int count;
  const int* from;
  int* to;
};

__global__ void by_arguments(const int* from, long secret, int* to) {
  *to = *from + (secret != 0 ? 1 : 0);
}
__global__ void by_struct(Pair pair) { *pair.to = *pair.from + pair.count; }

constexpr long kSecret = 0x5ec2e75ec2e7;

void require(bool holds) {
  if (holds) return;
  std::puts("corrupted");
  std::exit(1);
}

int* mapped(std::size_t bytes) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle{};
  CUdeviceptr address = 0;
  require(cuMemCreate(&handle, bytes, &properties, 0) == CUDA_SUCCESS &&
          cuMemAddressReserve(&address, bytes, 0, 0, 0) == CUDA_SUCCESS &&
          cuMemMap(address, bytes, 0, handle, 0) == CUDA_SUCCESS &&
          cuMemSetAccess(address, bytes, &access, 1) == CUDA_SUCCESS);
  return reinterpret_cast<int*>(address);  // NOLINT(performance-no-int-to-ptr): it is an address
}

void launch(cudaGraph_t graph, cudaStream_t stream) {
  cudaGraphExec_t runnable = nullptr;
  CHECK(cudaGraphInstantiate(&runnable, graph, 0));
  CHECK(cudaGraphLaunch(runnable, stream));
}

// A page that was protected would make these fail.
void pass_through_the_kernel(int* value) {
  std::array<int, 2> ends{};
  require(pipe(ends.data()) == 0 && write(ends[1], value, sizeof *value) == sizeof *value);
  require(read(ends[0], value + 1, sizeof *value) == sizeof *value && value[1] == value[0]);
  for (const int end : ends) close(end);
}

}  // namespace

int main() {
  cudaStream_t stream = make_streams(1).front();
  int* plain = nullptr;
  int* pooled = nullptr;
  int* pitched = nullptr;
  int* pinned = nullptr;
  std::size_t pitch = 0;
  CHECK(cudaMalloc(&plain, 1000));  // <- plain
  CHECK(cudaMallocAsync(&pooled, 2000, stream));
  CHECK(cudaMallocPitch(&pitched, &pitch, 512, 6));
  CHECK(cudaMallocHost(&pinned, 4000));
  std::vector<int> registered(1250);
  CHECK(cudaHostRegister(registered.data(), 5000, cudaHostRegisterDefault));
  int* virtual_memory = mapped(2 * kMebibyte);

  CHECK(cudaMemsetAsync(plain, 0, sizeof(int), stream));
  by_arguments<<<1, 1, 0, stream>>>(plain, kSecret, pooled);
  by_struct<<<1, 1, 0, stream>>>({1, pooled, virtual_memory});
  CHECK(cudaMemcpy2DAsync(pitched, pitch, virtual_memory, 8, 4, 2, cudaMemcpyDefault, stream));

  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  by_arguments<<<1, 1, 0, stream>>>(pitched, kSecret, plain);
  CHECK(cudaMemcpyAsync(pooled, plain, sizeof(int), cudaMemcpyDefault, stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  launch(graph, stream);

  Pair pair{1, pooled, plain};
  void* argument = &pair;
  const cudaKernelNodeParams kernel{
      reinterpret_cast<void*>(by_struct), 1, 1, 0, &argument, nullptr};
  cudaGraphNode_t node = nullptr;
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
  launch(graph, stream);

  for (int* host : {pinned, pinned, pinned, registered.data()}) {
    CHECK(cudaMemcpyAsync(host, plain, sizeof(int), cudaMemcpyDefault, stream));
    CHECK(cudaStreamSynchronize(stream));
    pass_through_the_kernel(host);
    require(*host == 4);
  }
  std::puts("sound");
}

// The stand-in driver's memory, and its copies.

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <cstring>

#include "tests/stand_in/gpu.h"

namespace stand_in {
namespace {

constexpr Time kBytesPerNanosecond = 10;

// Device memory is the host's, and changes when the work is issued.
void* memory(CUdeviceptr address) { return std::bit_cast<void*>(address); }

CUresult fill(const Traced& call, CUstream stream, CUdeviceptr to, unsigned char value,
              std::size_t bytes) {
  std::memset(memory(to), value, bytes);
  auto record =
      schedule<CUpti_ActivityMemset4>(CUPTI_ACTIVITY_KIND_MEMSET, call, stream, kMicrosecond);
  record.bytes = bytes;
  emit(record);
  return CUDA_SUCCESS;
}

// How many bytes of one of these ranges lie from this address on.
std::size_t bytes_left(const decltype(Gpu::pinned)& ranges, const void* host) {
  const std::scoped_lock lock(gpu().mutex);
  const auto found = ranges.lower_bound(host);
  if (found == ranges.end()) return 0;
  const std::size_t offset =
      static_cast<const char*>(host) - static_cast<const char*>(found->first);
  return found->second - std::min(offset, found->second);
}

// A GPU reaches pinned pages without the process's page table, so that they do not look touched.
void copy_unseen(void* to, const void* from, std::size_t bytes, const void* host) {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::size_t skipped = std::bit_cast<std::uintptr_t>(host) % page;
  void* first = std::bit_cast<void*>(std::bit_cast<std::uintptr_t>(host) - skipped);
  char* alias = static_cast<char*>(mremap(first, 0, skipped + bytes, MREMAP_MAYMOVE));
  std::memcpy(to == host ? alias + skipped : to, to == host ? from : alias + skipped, bytes);
  munmap(alias, skipped + bytes);
}

enum class Copy : std::uint8_t { kBlocking, kAsync };

CUresult copy(Traced& call, CUstream stream, void* to, const void* from, std::size_t bytes,
              bool upload, Copy how) {
  const void* host = upload ? from : to;
  const std::size_t registered = bytes_left(gpu().registered, host);
  if (registered > 0 && registered < bytes) return call.returns(CUDA_ERROR_INVALID_VALUE);
  const bool allocated = bytes_left(gpu().pinned, host) > 0;
  const bool pinned = allocated || registered > 0;
  if (allocated) {
    copy_unseen(to, from, bytes, host);
  } else {
    std::memcpy(to, from, bytes);
  }
  auto record = schedule<CUpti_ActivityMemcpy5>(CUPTI_ACTIVITY_KIND_MEMCPY, call, stream,
                                                kMicrosecond + bytes / kBytesPerNanosecond);
  record.bytes = bytes;
  record.copyKind = upload ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  record.srcKind = record.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  (upload ? record.srcKind : record.dstKind) =
      pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  emit(record);
  return pinned && how == Copy::kAsync ? CUDA_SUCCESS : call.returns(wait_until(record.end));
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming): CUDA's names

CUresult cuMemAlloc(CUdeviceptr* dptr, std::size_t bytesize) {
  const cuMemAlloc_v2_params parameters{dptr, bytesize};
  *dptr = std::bit_cast<CUdeviceptr>(std::calloc(1, bytesize));
  return Traced(CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2, &parameters).returns(CUDA_SUCCESS);
}

CUresult cuMemFree(CUdeviceptr dptr) {
  const cuMemFree_v2_params parameters{dptr};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2, &parameters);
  std::free(memory(dptr));
  return call.returns(wait_until(idle_at()));
}

// The driver's pinned memory is a shared mapping too.
CUresult cuMemHostAlloc(void** pp, std::size_t bytesize, unsigned int Flags) {
  const cuMemHostAlloc_params parameters{pp, bytesize, Flags};
  const Traced call(CUPTI_DRIVER_TRACE_CBID_cuMemHostAlloc, &parameters);
  *pp = mmap(nullptr, bytesize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const std::scoped_lock lock(gpu().mutex);
  gpu().pinned[*pp] = bytesize;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* p) {
  const cuMemFreeHost_params parameters{p};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuMemFreeHost, &parameters);
  const CUresult result = wait_until(idle_at());
  const std::scoped_lock lock(gpu().mutex);
  munmap(p, gpu().pinned.extract(p).mapped());
  return call.returns(result);
}

CUresult cuMemHostRegister(void* p, std::size_t bytesize, unsigned int Flags) {
  const cuMemHostRegister_v2_params parameters{p, bytesize, Flags};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuMemHostRegister_v2, &parameters);
  if (bytes_left(gpu().registered, p) > 0)
    return call.returns(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  const std::scoped_lock lock(gpu().mutex);
  gpu().registered[p] = bytesize;
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* p) {
  const cuMemHostUnregister_params parameters{p};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuMemHostUnregister, &parameters);
  wait_until(idle_at());
  const std::scoped_lock lock(gpu().mutex);
  return call.returns(gpu().registered.erase(p) > 0 ? CUDA_SUCCESS
                                                    : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

// It answers only for the type of the host's memory.
CUresult cuPointerGetAttributes(unsigned int numAttributes, CUpointer_attribute* attributes,
                                void** data, CUdeviceptr ptr) {
  const bool pinned =
      bytes_left(gpu().pinned, memory(ptr)) + bytes_left(gpu().registered, memory(ptr)) > 0;
  for (unsigned int i = 0; i < numAttributes; ++i) {
    *static_cast<unsigned int*>(data[i]) =
        attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && pinned ? CU_MEMORYTYPE_HOST : 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, std::size_t N) {
  const cuMemsetD8_v2_params parameters{dstDevice, uc, N};
  return fill(Traced(CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2, &parameters), nullptr, dstDevice, uc,
              N);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, std::size_t N, CUstream hStream) {
  const cuMemsetD8Async_params parameters{dstDevice, uc, N, hStream};
  return fill(Traced(CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async, &parameters), hStream, dstDevice, uc,
              N);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void* srcHost, std::size_t ByteCount) {
  const cuMemcpyHtoD_v2_params parameters{dstDevice, srcHost, ByteCount};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoD_v2, &parameters);
  return copy(call, nullptr, memory(dstDevice), srcHost, ByteCount, /*upload=*/true,
              Copy::kBlocking);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, std::size_t ByteCount,
                           CUstream hStream) {
  const cuMemcpyHtoDAsync_v2_params parameters{dstDevice, srcHost, ByteCount, hStream};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, &parameters);
  return copy(call, hStream, memory(dstDevice), srcHost, ByteCount, /*upload=*/true, Copy::kAsync);
}

CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, std::size_t ByteCount,
                           CUstream hStream) {
  const cuMemcpyDtoHAsync_v2_params parameters{dstHost, srcDevice, ByteCount, hStream};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2, &parameters);
  return copy(call, hStream, dstHost, memory(srcDevice), ByteCount, /*upload=*/false, Copy::kAsync);
}

CUresult cuMemcpyDtoH(void* dstHost, CUdeviceptr srcDevice, std::size_t ByteCount) {
  const cuMemcpyDtoH_v2_params parameters{dstHost, srcDevice, ByteCount};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoH_v2, &parameters);
  return copy(call, nullptr, dstHost, memory(srcDevice), ByteCount, /*upload=*/false,
              Copy::kBlocking);
}

// NOLINTEND(readability-identifier-naming)

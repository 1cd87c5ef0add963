// The stand-in's driver. Nothing runs: work is given its times when it is issued, by CUDA's rules
// of order, and a sync sleeps until then. A kernel's first argument is its length in microseconds,
// and a kernel named `crash` makes an illegal access.

#include <cudaProfiler.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/stand_in/tracing.h"

// NOLINTBEGIN(readability-identifier-naming): the names behind CUDA's handles
struct CUstream_st {
  std::uint32_t id = 0;
  bool non_blocking = false;
  stand_in::Time free_at = 0;
};
struct CUevent_st {
  stand_in::Time time = 0;
};
struct CUfunc_st {
  std::string name;
  std::vector<std::size_t> parameter_sizes{};
};
struct CUmod_st {
  std::string ptx;
};
// NOLINTEND(readability-identifier-naming)

namespace stand_in {
namespace {

constexpr Time kLatency = 3 * kMicrosecond;
constexpr Time kLaunchCost = 4 * kMicrosecond;
constexpr Time kBytesPerNanosecond = 10;

struct Gpu {
  std::mutex mutex;
  CUstream_st legacy{.id = kNullStream};
  std::deque<CUstream_st> streams;
  std::deque<CUevent_st> events;
  std::deque<CUmod_st> modules;
  std::deque<CUfunc_st> functions;
  std::map<const void*, std::size_t, std::greater<>> pinned;  // sizes
  std::atomic<bool> has_context{false};
  std::atomic<CUresult> sticky_error{CUDA_SUCCESS};
};

Gpu& gpu() {
  static auto* instance = new Gpu;
  return *instance;
}

CUstream_st& resolve(CUstream stream) { return stream != nullptr ? *stream : gpu().legacy; }

// When all that `stream` must wait for has ended. The caller holds the lock.
Time drained_at(const CUstream_st& stream) {
  Time time = std::max(stream.free_at, stream.non_blocking ? 0 : gpu().legacy.free_at);
  for (const CUstream_st& other : gpu().streams) {
    if (&stream == &gpu().legacy && !other.non_blocking) time = std::max(time, other.free_at);
  }
  return time;
}

Time drained_at(CUstream stream) {
  const std::scoped_lock lock(gpu().mutex);
  return drained_at(resolve(stream));
}

Time idle_at() {
  const std::scoped_lock lock(gpu().mutex);
  Time time = gpu().legacy.free_at;
  for (const CUstream_st& stream : gpu().streams) time = std::max(time, stream.free_at);
  return time;
}

CUresult wait_until(Time time) {
  // The end is spun for, since a sleep can be a millisecond late.
  constexpr Time kSpin = 2000 * kMicrosecond;
  for (Time at = now(); at < time; at = now()) {
    if (time - at > kSpin) std::this_thread::sleep_for(std::chrono::nanoseconds(time - at - kSpin));
  }
  return gpu().sticky_error;
}

template <class Record>
Record schedule(CUpti_ActivityKind kind, const Traced& call, CUstream handle, Time length) {
  const std::scoped_lock lock(gpu().mutex);
  CUstream_st& stream = resolve(handle);
  Record record{};
  record.kind = kind;
  record.correlationId = call.correlation();
  record.contextId = kContext;
  record.streamId = record.channelID = stream.id;
  record.start = std::max(now(), drained_at(stream)) + kLatency;
  record.end = stream.free_at = record.start + length;
  return record;
}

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

bool is_pinned(const void* host) {
  const std::scoped_lock lock(gpu().mutex);
  const auto found = gpu().pinned.lower_bound(host);
  return found != gpu().pinned.end() &&
         host < static_cast<const char*>(found->first) + found->second;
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
  const bool pinned = is_pinned(host);
  if (pinned) {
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

void load_injection() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* library = path != nullptr && *path != '\0' ? dlopen(path, RTLD_NOW) : nullptr;
  if (library != nullptr) reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
}

}  // namespace

std::uint32_t stream_id(CUstream stream) { return resolve(stream).id; }

void emit_streams() {
  const std::scoped_lock lock(gpu().mutex);
  for (const CUstream_st& stream : gpu().streams) emit_stream(stream.id, stream.non_blocking);
}

bool has_context() { return gpu().has_context; }

}  // namespace stand_in

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming): CUDA's names

CUresult cuInit(unsigned int /*Flags*/) {
  if (std::getenv("STAND_IN_NO_GPU") != nullptr) return CUDA_ERROR_NO_DEVICE;
  static std::once_flag once;
  std::call_once(once, [] {
    load_injection();
    tell_of_start();
  });
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** pStr) {
  *pStr = error == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN";
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* driverVersion) {
  *driverVersion = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int len, CUdevice /*dev*/) {
  return std::snprintf(name, len, "Stand-in GPU") > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice /*dev*/) {
  *pctx = reinterpret_cast<CUcontext>(&gpu());
  gpu().has_context = true;
  emit_context();
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice /*dev*/) {
  const Traced call(CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2, nullptr);
  wait_until(idle_at());
  return gpu().sticky_error = CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext /*ctx*/) { return CUDA_SUCCESS; }

CUresult cuCtxSynchronize() {
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, nullptr);
  return call.returns(wait_until(idle_at()));
}

CUresult cuProfilerStart() {
  return Traced(CUPTI_DRIVER_TRACE_CBID_cuProfilerStart, nullptr).returns(CUDA_SUCCESS);
}

CUresult cuProfilerStop() {
  return Traced(CUPTI_DRIVER_TRACE_CBID_cuProfilerStop, nullptr).returns(CUDA_SUCCESS);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  {
    const std::scoped_lock lock(gpu().mutex);
    *module = &gpu().modules.emplace_back(CUmod_st{static_cast<const char*>(image)});
  }
  tell_of_module(static_cast<const char*>(image));
  return Traced(CUPTI_DRIVER_TRACE_CBID_cuModuleLoadData, nullptr).returns(CUDA_SUCCESS);
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  const std::scoped_lock lock(gpu().mutex);
  *hfunc = &gpu().functions.emplace_back(CUfunc_st{name});
  const std::string_view ptx = hmod != nullptr ? hmod->ptx : std::string_view();
  const std::size_t entry = ptx.find(std::string(name) + "(");
  constexpr std::string_view kParameter = ".param .u";
  for (std::size_t at = ptx.find(kParameter, entry); at < ptx.find(')', entry);
       at = ptx.find(kParameter, at + 1))
    (*hfunc)->parameter_sizes.push_back(ptx[at + kParameter.size()] == '6' ? 8 : 4);
  return CUDA_SUCCESS;
}

extern "C" CUresult cuFuncGetParamInfo(CUfunction func, std::size_t paramIndex,
                                       std::size_t* paramOffset, std::size_t* paramSize) {
  if (paramIndex >= func->parameter_sizes.size()) return CUDA_ERROR_INVALID_VALUE;
  *paramOffset = paramIndex * sizeof(std::uint64_t);
  *paramSize = func->parameter_sizes[paramIndex];
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* phStream, unsigned int Flags) {
  const cuStreamCreate_params parameters{phStream, Flags};
  const Traced call(CUPTI_DRIVER_TRACE_CBID_cuStreamCreate, &parameters);
  const std::scoped_lock lock(gpu().mutex);
  const auto id = static_cast<std::uint32_t>(kNullStream + 1 + gpu().streams.size());
  *phStream = &gpu().streams.emplace_back(CUstream_st{id, Flags == CU_STREAM_NON_BLOCKING});
  emit_stream(id, (*phStream)->non_blocking);
  tell_of_stream(CUPTI_CBID_RESOURCE_STREAM_CREATED, *phStream);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
  const Traced call(CUPTI_DRIVER_TRACE_CBID_cuStreamDestroy_v2, nullptr);
  tell_of_stream(CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, hStream);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value,
                             unsigned int flags) {
  const cuStreamWaitValue32_v2_params parameters{stream, addr, value, flags};
  return Traced(CUPTI_DRIVER_TRACE_CBID_cuStreamWaitValue32_v2, &parameters).returns(CUDA_SUCCESS);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value,
                              unsigned int flags) {
  const cuStreamWriteValue32_v2_params parameters{stream, addr, value, flags};
  return Traced(CUPTI_DRIVER_TRACE_CBID_cuStreamWriteValue32_v2, &parameters).returns(CUDA_SUCCESS);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph,
                                     unsigned long long flags) {
  const cuGraphInstantiateWithFlags_params parameters{phGraphExec, hGraph, flags};
  return Traced(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, &parameters)
      .returns(CUDA_SUCCESS);
}

CUresult cuStreamSynchronize(CUstream hStream) {
  const cuStreamSynchronize_params parameters{hStream};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize, &parameters);
  emit(CUpti_ActivitySynchronization{
      CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE,
      0, 0, call.correlation(), kContext, stream_id(hStream),
      static_cast<std::uint32_t>(CUPTI_SYNCHRONIZATION_INVALID_VALUE)});
  return call.returns(wait_until(drained_at(hStream)));
}

CUresult cuStreamQuery(CUstream hStream) {
  const cuStreamQuery_params parameters{hStream};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuStreamQuery, &parameters);
  return call.returns(drained_at(hStream) <= now() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY);
}

CUresult cuEventCreate(CUevent* phEvent, unsigned int /*Flags*/) {
  const std::scoped_lock lock(gpu().mutex);
  *phEvent = &gpu().events.emplace_back();
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  const cuEventRecord_params parameters{hEvent, hStream};
  const Traced call(CUPTI_DRIVER_TRACE_CBID_cuEventRecord, &parameters);
  const std::scoped_lock lock(gpu().mutex);
  hEvent->time = resolve(hStream).free_at = drained_at(resolve(hStream));
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int Flags) {
  const cuStreamWaitEvent_params parameters{hStream, hEvent, Flags};
  const Traced call(CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent, &parameters);
  const std::scoped_lock lock(gpu().mutex);
  resolve(hStream).free_at = std::max(resolve(hStream).free_at, hEvent->time);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int /*gridDimY*/,
                        unsigned int /*gridDimZ*/, unsigned int blockDimX,
                        unsigned int /*blockDimY*/, unsigned int /*blockDimZ*/,
                        unsigned int /*sharedMemBytes*/, CUstream hStream, void** kernelParams,
                        void** /*extra*/) {
  cuLaunchKernel_params parameters{};
  parameters.f = f;
  parameters.hStream = hStream;
  parameters.kernelParams = kernelParams;
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &parameters, f->name.c_str());
  if (const CUresult error = wait_until(now() + kLaunchCost); error != CUDA_SUCCESS)
    return call.returns(error);
  const Time microseconds = *static_cast<const std::uint32_t*>(kernelParams[0]);
  auto record = schedule<CUpti_ActivityKernel9>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, call,
                                                hStream, (microseconds + 1) * kMicrosecond);
  record.name = f->name.c_str();
  record.gridX = static_cast<std::int32_t>(gridDimX);
  record.blockX = static_cast<std::int32_t>(blockDimX);
  record.gridY = record.gridZ = record.blockY = record.blockZ = 1;
  record.registersPerThread = 16;
  if (f->name == "crash") {
    record.end = kNever;
    gpu().sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
  }
  emit(record);
  static const char* const blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
  return blocking != nullptr && *blocking == '1' ? call.returns(wait_until(record.end))
                                                 : CUDA_SUCCESS;
}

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

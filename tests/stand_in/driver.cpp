// The stand-in's driver. Nothing runs: work is given its times when it is issued, by CUDA's rules
// of order, and a sync sleeps until then. A kernel's first argument is its length in microseconds,
// and a kernel named `crash` makes an illegal access.

#include <cudaProfiler.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/stand_in/gpu.h"

namespace stand_in {

constexpr Time kLaunchCost = 4 * kMicrosecond;

Gpu& gpu() {
  static auto* instance = new Gpu;
  return *instance;
}

CUstream_st& resolve(CUstream stream) {
  // It has no streams for threads, so the program's first stands for them.
  if (stream == CU_STREAM_PER_THREAD) return gpu().streams.front();
  return stream != nullptr && stream != CU_STREAM_LEGACY ? *stream : gpu().legacy;
}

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

namespace {

std::atomic<bool> has_started = false;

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
    has_started = true;
  });
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return has_started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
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

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  *pctx = has_context() ? reinterpret_cast<CUcontext>(&gpu()) : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice /*dev*/, unsigned int* flags, int* active) {
  *flags = 0;
  *active = has_context() ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*dev*/) { return CUDA_SUCCESS; }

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

// Its graphs have no nodes, and take 100 us.
CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  const cuGraphLaunch_params parameters{hGraphExec, hStream};
  const Traced call(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, &parameters);
  emit(schedule<CUpti_ActivityGraphTrace>(CUPTI_ACTIVITY_KIND_GRAPH_TRACE, call, hStream,
                                          100 * kMicrosecond));
  return CUDA_SUCCESS;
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

extern "C" CUresult cuStreamSynchronize_ptsz(CUstream hStream) {
  const cuStreamSynchronize_ptsz_params parameters{hStream};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize_ptsz, &parameters);
  return call.returns(wait_until(drained_at(hStream != nullptr ? hStream : CU_STREAM_PER_THREAD)));
}

// It knows the variant for per-thread streams, and that CUDA 12 gave it another signature.
CUresult cuGetProcAddress(const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* /*symbolStatus*/) {
  void* self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  // Not through a preloaded dlsym: a driver knows its own addresses.
  const auto own = reinterpret_cast<decltype(&dlsym)>(dlsym(self, "dlsym"));
  std::string name = symbol;
  if (name == "cuGetProcAddress" && cudaVersion >= 12000) name += "_v2";
  *pfn = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
             ? own(self, (name + "_ptsz").c_str())
             : nullptr;
  if (*pfn == nullptr) *pfn = own(self, name.c_str());
  return *pfn != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

#undef cuGetProcAddress
extern "C" CUresult cuGetProcAddress(const char* symbol, void** pfn, int cudaVersion,
                                     cuuint64_t flags) {
  return cuGetProcAddress_v2(symbol, pfn, cudaVersion, flags, nullptr);
}

// Memory changes when work is issued, so the function can run at once.
CUresult cuLaunchHostFunc(CUstream /*hStream*/, CUhostFn fn, void* userData) {
  fn(userData);
  return CUDA_SUCCESS;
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

CUresult cuEventDestroy(CUevent /*hEvent*/) { return CUDA_SUCCESS; }

CUresult cuEventQuery(CUevent hEvent) {
  const cuEventQuery_params parameters{hEvent};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuEventQuery, &parameters);
  return call.returns(hEvent->time <= now() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY);
}

CUresult cuEventSynchronize(CUevent hEvent) {
  const cuEventSynchronize_params parameters{hEvent};
  Traced call(CUPTI_DRIVER_TRACE_CBID_cuEventSynchronize, &parameters);
  return call.returns(wait_until(hEvent->time));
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

// NOLINTEND(readability-identifier-naming)

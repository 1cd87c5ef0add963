// The driver's functions that have hooks, and how each one's arguments are read. A program reaches
// them by linking to the driver, by dlsym, or by cuGetProcAddress. All others it gets untouched.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "intervene/checks/watch.h"
#include "intervene/core/streams.h"
#include "intervene/fixes/calls.h"
#include "intervene/fixes/pins.h"
#include "intervene/hooks.h"

namespace streamcheck::intervene {
namespace {

// Every signature here but those that name a later version was the current one in CUDA 11.8.
constexpr int kBaseVersion = 11080;

// Constant-initialized, since a hook can be called from another library's constructor.
struct Hook {
  std::string_view symbol;
  int version;  // of CUDA, in which this symbol is what its plain name stands for
  std::atomic<void*> real{nullptr};

  std::string_view plain_name() const { return symbol.substr(0, symbol.find('_')); }
  bool per_thread() const { return symbol.ends_with("_ptsz") || symbol.ends_with("_ptds"); }
};

void* find_real(Hook& hook) {
  if (hook.real == nullptr) {
    const std::string symbol(hook.symbol);
    void* next = real_dlsym(RTLD_NEXT, symbol.c_str());
    hook.real = next != nullptr ? next : driver_symbol(symbol.c_str());
  }
  return hook.real;
}

template <class Function>
struct Call;

// One call of a hooked function. Calling it makes that as it was given.
template <class... Parameters>
struct Call<CUresult(Parameters...)> {
  template <std::size_t kIndex>
  using Parameter = std::tuple_element_t<kIndex, std::tuple<Parameters...>>;

  CUresult (*real)(Parameters...);
  bool per_thread;
  std::tuple<Parameters...> given;

  CUresult operator()() const { return std::apply(real, given); }
  template <std::size_t kIndex>
  auto get() const {
    return std::get<kIndex>(given);
  }
  CUstream stream() const {
    if constexpr ((std::is_same_v<Parameters, CUstream> || ...))
      return explicit_stream(std::get<CUstream>(given), per_thread);
    return explicit_stream(nullptr, per_thread);
  }
  CUresult on(CUstream other) const {
    auto changed = given;
    std::get<CUstream>(changed) = other;
    return std::apply(real, changed);
  }
  // For a function that takes no stream, and has a twin that takes one last.
  CUresult by_twin(CUresult (*twin)(Parameters..., CUstream), CUstream other) const {
    return std::apply(twin, std::tuple_cat(given, std::tuple(other)));
  }
};

template <class Function, class Handler, class... Arguments>
CUresult enter(Hook& hook, Handler handler, Arguments... arguments) {
  const HookScope scope;
  const Call<Function> call{
      reinterpret_cast<Function*>(find_real(hook)), hook.per_thread(), {arguments...}};
  if (call.real == nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  if (scope.nested()) return call();
  has_called_cuda = true;
  release_postponed();
  const CUresult result = handler(call);
  watch_resume();
  return result;
}

template <CallKind kKind>
constexpr auto kInStream = [](const auto& call) {
  return put_in_stream(kKind, call.stream(), call, [&](CUstream other) { return call.on(other); });
};

constexpr auto kRecordEvent = [](const auto& call) {
  watch_event_recorded(call.template get<0>(), call.stream());
  return kInStream<CallKind::kEventRecord>(call);
};

constexpr auto kAwaitEvent = [](const auto& call) {
  watch_event_awaited(call.template get<1>(), call.stream());
  return kInStream<CallKind::kStreamWait>(call);
};

// For a call that is never changed, but that no deferred upload may come after.
constexpr auto kAfterUploads = [](const auto& call) {
  settle();
  return call();
};

constexpr auto kLaunchEx = [](const auto& call) {
  const CUlaunchConfig* given = call.template get<0>();
  if (given == nullptr) return call();
  return put_in_stream(CallKind::kLaunch, explicit_stream(given->hStream, call.per_thread), call,
                       [&](CUstream other) {
                         CUlaunchConfig config = *given;
                         config.hStream = other;
                         auto changed = call;
                         std::get<0>(changed.given) = &config;
                         return changed();
                       });
};

#define MEMSET_WITH(twin)                                                                    \
  [](const auto& call) {                                                                     \
    return put_in_stream(CallKind::kMemset, call.stream(), call,                             \
                         [&](CUstream other) { return call.by_twin(DRIVER(twin), other); }); \
  }

char* host_address(const void* address) { return static_cast<char*>(const_cast<void*>(address)); }

CopyCall describe(CUdeviceptr to, const void* from, std::size_t bytes) {
  return {{host_address(from), false, bytes}, to};
}

CopyCall describe(void* to, CUdeviceptr /*from*/, std::size_t bytes) {
  return {{host_address(to), true, bytes}};
}

bool is_host(CUdeviceptr address) {
  return memory_at(std::bit_cast<const void*>(address)) != Memory::kDevice;
}

CopyCall describe(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  const bool downloads = is_host(to);
  if (downloads == is_host(from)) return {};
  return downloads ? describe(std::bit_cast<void*>(to), from, bytes)
                   : describe(to, std::bit_cast<const void*>(from), bytes);
}

char* host_end(CUmemorytype type, const void* host, CUdeviceptr unified) {
  if (type == CU_MEMORYTYPE_HOST) return host_address(host);
  return type == CU_MEMORYTYPE_UNIFIED && is_host(unified) ? std::bit_cast<char*>(unified)
                                                           : nullptr;
}

// For CUDA_MEMCPY2D and CUDA_MEMCPY3D.
template <class Box>
CopyCall describe(const Box* box) {
  if (box == nullptr) return {};
  char* to = host_end(box->dstMemoryType, box->dstHost, box->dstDevice);
  char* from = host_end(box->srcMemoryType, box->srcHost, box->srcDevice);
  const bool downloads = to != nullptr;
  if (downloads == (from != nullptr)) return {};
  HostSide side{.first = downloads ? to + box->dstXInBytes : from + box->srcXInBytes,
                .written = downloads,
                .width = box->WidthInBytes,
                .rows = box->Height,
                .pitch = std::max(box->WidthInBytes, downloads ? box->dstPitch : box->srcPitch)};
  std::size_t slice = 0;
  if constexpr (requires { box->Depth; }) {
    side.slices = box->Depth;
    side.slice_pitch =
        side.pitch * std::max(side.rows, downloads ? box->dstHeight : box->srcHeight);
    slice = downloads ? box->dstZ : box->srcZ;
  }
  side.first = side.row(slice, downloads ? box->dstY : box->srcY);
  return {side};
}

template <class Given>
CUresult copy_as(const Given& call, bool blocking, MakeOn make_on) {
  CopyCall described;
  if (looks_at_copies()) {
    if constexpr (std::tuple_size_v<decltype(call.given)> > 2) {
      described = describe(call.template get<0>(), call.template get<1>(), call.template get<2>());
    } else {
      described = describe(call.template get<0>());
    }
  }
  described.stream = call.stream();
  described.blocking = blocking;
  return copy(described, call, make_on);
}

constexpr auto kCopyAsync = [](const auto& call) {
  return copy_as(call, /*blocking=*/false, [&](CUstream other) { return call.on(other); });
};

#define COPY_WITH(twin)                                                                \
  [](const auto& call) {                                                               \
    return copy_as(call, /*blocking=*/true,                                            \
                   [&](CUstream other) { return call.by_twin(DRIVER(twin), other); }); \
  }

template <CallKind kKind>
constexpr auto kWait = [](const auto& call) {
  const bool of_stream = kKind == CallKind::kStreamSync || kKind == CallKind::kStreamQuery;
  CUevent event = nullptr;
  if constexpr (kKind == CallKind::kEventSync || kKind == CallKind::kEventQuery)
    event = call.template get<0>();
  return wait(kKind, of_stream ? call.stream() : nullptr, event, call);
};

constexpr auto kReadTimer = [](const auto& call) {
  return read_timer(call.template get<1>(), call.template get<2>(), call);
};

constexpr auto kAllocate = [](const auto& call) {
  return allocate({}, call.template get<1>(), reinterpret_cast<void**>(call.template get<0>()),
                  call);
};

constexpr auto kAllocatePinned = [](const auto& call) {
  BlockKind kind{.pinned = true};
  if constexpr (std::tuple_size_v<decltype(call.given)> > 2) kind.flags = call.template get<2>();
  return allocate(kind, call.template get<1>(), call.template get<0>(), call);
};

template <bool kPinned>
constexpr auto kFree = [](const auto& call) {
  return release(kPinned, std::bit_cast<void*>(call.template get<0>()), call);
};

constexpr auto kRegister = [](const auto& call) {
  char* first = host_address(call.template get<0>());
  return register_memory({first, first + call.template get<1>()}, call.template get<2>(), call);
};

constexpr auto kUnregister = [](const auto& call) {
  return unregister_memory(call.template get<0>(), call);
};

constexpr auto kAllocateOtherwise = [](const auto& call) { return allocate_otherwise(call); };
constexpr auto kAllocateAsync = [](const auto& call) { return allocate_from_pool(nullptr, call); };
constexpr auto kAllocateFromPool = [](const auto& call) {
  return allocate_from_pool(call.template get<2>(), call);
};

// The program may give a plain allocation to the stream-ordered free.
constexpr auto kFreeAsync = [](const auto& call) {
  settle();
  forget_block(std::bit_cast<void*>(call.template get<0>()));
  return call();
};

constexpr auto kMakeStream = [](const auto& call) {
  const CUresult result = call();
  if (result == CUDA_SUCCESS) note_stream_made(*call.template get<0>());
  return result;
};

constexpr auto kDestroyStream = [](const auto& call) {
  note_stream_ends(call.template get<0>());
  return call();
};

constexpr auto kBeginCapture = [](const auto& call) {
  settle();
  note_capture(/*begins=*/true);
  const CUresult result = call();
  if (result != CUDA_SUCCESS) note_capture(/*begins=*/false);
  return result;
};

constexpr auto kEndCapture = [](const auto& call) {
  const CUresult result = call();
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
      result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
    note_capture(/*begins=*/false);
  return result;
};

constexpr auto kDestroyContext = [](const auto& call) {
  return end_context(call.template get<0>(), call, [] { return CUDA_ERROR_CONTEXT_IS_DESTROYED; });
};

// A reset always ends it, and a release if it was the last.
template <bool kResets>
constexpr auto kEndPrimaryContext = [](const auto& call) {
  const CUdevice device = call.template get<0>();
  const auto is_active = [&] {
    unsigned int flags = 0;
    int active = 0;
    DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active);
    return active != 0;
  };
  CUcontext context = nullptr;
  if (!is_active() || DRIVER(cuDevicePrimaryCtxRetain)(&context, device) != CUDA_SUCCESS)
    return call();
  const auto make = [&] {
    // A reset needs no retain before it, and so ours may be the only one.
    const CUresult result = call();
    DRIVER(cuDevicePrimaryCtxRelease)(device);
    return result;
  };
  return end_context(context, make, [&] {
    return !kResets && is_active() ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
  });
};

void* hook_for_lookup(std::string_view plain_name, void* found);

constexpr auto kLookUp = [](const auto& call) {
  const CUresult result = call();
  void** found = call.template get<1>();
  if (result == CUDA_SUCCESS && *found != nullptr)
    *found = hook_for_lookup(call.template get<0>(), *found);
  return result;
};

// What an older toolkit's header lacks, or a newer one's has renamed.
using LookUp = CUresult(const char*, void**, int, cuuint64_t);
using LookUpWithStatus = CUresult(const char*, void**, int, cuuint64_t, int*);
using SyncContext = CUresult(CUcontext);
using ReadTimer = CUresult(float*, CUevent, CUevent);
using CaptureToGraph = CUresult(CUstream, CUgraph, const CUgraphNode*, const void*, std::size_t,
                                CUstreamCaptureMode);
using MakeGreenStream = CUresult(CUstream*, void*, unsigned int, int);

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): they make names and lists
#define EACH_0(each, Type)
#define EACH_1(each, Type) each(Type, 0)
#define EACH_2(each, Type) EACH_1(each, Type), each(Type, 1)
#define EACH_3(each, Type) EACH_2(each, Type), each(Type, 2)
#define EACH_4(each, Type) EACH_3(each, Type), each(Type, 3)
#define EACH_5(each, Type) EACH_4(each, Type), each(Type, 4)
#define EACH_6(each, Type) EACH_5(each, Type), each(Type, 5)
#define EACH_10(each, Type) \
  EACH_6(each, Type), each(Type, 6), each(Type, 7), each(Type, 8), each(Type, 9)
#define EACH_11(each, Type) EACH_10(each, Type), each(Type, 10)
#define PARAMETER(Type, index) Call<Type>::Parameter<index> p##index
#define ARGUMENT(Type, index) p##index
#define AFTER_COMMA(...) __VA_OPT__(, ) __VA_ARGS__

// The hook of one symbol, which is exported under that name.
#define DEFINE_HOOK(id, symbol, version, Type, count, handler)                                  \
  [[gnu::visibility("default")]] CUresult hook_##id(EACH_##count(PARAMETER, Type)) asm(symbol); \
  static constinit Hook about_##id{symbol, version};                                            \
  CUresult hook_##id(EACH_##count(PARAMETER, Type)) {                                           \
    return enter<Type>(about_##id, handler AFTER_COMMA(EACH_##count(ARGUMENT, Type)));          \
  }
#define LIST_HOOK(id, symbol, version, Type, count, handler) \
  Listed{&about_##id, reinterpret_cast<void*>(&hook_##id)},

#define PLAIN(HOOK, name, count, handler) \
  HOOK(name, #name, kBaseVersion, decltype(name), count, handler)
// With its variant for per-thread default streams.
#define BOTH(HOOK, name, suffix, count, handler)                  \
  HOOK(name, #name, kBaseVersion, decltype(name), count, handler) \
  HOOK(name##suffix, #name #suffix, kBaseVersion, decltype(name), count, handler)

// clang-format off
#define ALL_HOOKS(H)                                                                              \
  H(look_up, "cuGetProcAddress", kBaseVersion, LookUp, 4, kLookUp)                                \
  H(look_up_2, "cuGetProcAddress_v2", 12000, LookUpWithStatus, 5, kLookUp)                        \
  BOTH(H, cuLaunchKernel, _ptsz, 11, kInStream<CallKind::kLaunch>)                                \
  BOTH(H, cuLaunchKernelEx, _ptsz, 4, kLaunchEx)                                                  \
  BOTH(H, cuLaunchCooperativeKernel, _ptsz, 10, kInStream<CallKind::kLaunch>)                     \
  BOTH(H, cuGraphLaunch, _ptsz, 2, kInStream<CallKind::kGraphLaunch>)                             \
  BOTH(H, cuLaunchHostFunc, _ptsz, 3, kInStream<CallKind::kHostFunction>)                         \
  BOTH(H, cuStreamAddCallback, _ptsz, 4, kInStream<CallKind::kHostFunction>)                      \
  BOTH(H, cuEventRecord, _ptsz, 2, kRecordEvent)                                                  \
  BOTH(H, cuEventRecordWithFlags, _ptsz, 3, kRecordEvent)                                         \
  BOTH(H, cuStreamWaitEvent, _ptsz, 3, kAwaitEvent)                                               \
  BOTH(H, cuMemsetD8_v2, _ptds, 3, MEMSET_WITH(cuMemsetD8Async))                                  \
  BOTH(H, cuMemsetD16_v2, _ptds, 3, MEMSET_WITH(cuMemsetD16Async))                                \
  BOTH(H, cuMemsetD32_v2, _ptds, 3, MEMSET_WITH(cuMemsetD32Async))                                \
  BOTH(H, cuMemsetD2D8_v2, _ptds, 5, MEMSET_WITH(cuMemsetD2D8Async))                              \
  BOTH(H, cuMemsetD8Async, _ptsz, 4, kInStream<CallKind::kMemset>)                                \
  BOTH(H, cuMemsetD16Async, _ptsz, 4, kInStream<CallKind::kMemset>)                               \
  BOTH(H, cuMemsetD32Async, _ptsz, 4, kInStream<CallKind::kMemset>)                               \
  BOTH(H, cuMemsetD2D8Async, _ptsz, 6, kInStream<CallKind::kMemset>)                              \
  BOTH(H, cuMemcpy, _ptds, 3, COPY_WITH(cuMemcpyAsync))                                           \
  BOTH(H, cuMemcpyHtoD_v2, _ptds, 3, COPY_WITH(cuMemcpyHtoDAsync))                                \
  BOTH(H, cuMemcpyDtoH_v2, _ptds, 3, COPY_WITH(cuMemcpyDtoHAsync))                                \
  BOTH(H, cuMemcpyDtoD_v2, _ptds, 3, COPY_WITH(cuMemcpyDtoDAsync))                                \
  BOTH(H, cuMemcpy2D_v2, _ptds, 1, COPY_WITH(cuMemcpy2DAsync))                                    \
  BOTH(H, cuMemcpy2DUnaligned_v2, _ptds, 1, COPY_WITH(cuMemcpy2DAsync))                           \
  BOTH(H, cuMemcpy3D_v2, _ptds, 1, COPY_WITH(cuMemcpy3DAsync))                                    \
  BOTH(H, cuMemcpyAsync, _ptsz, 4, kCopyAsync)                                                    \
  BOTH(H, cuMemcpyHtoDAsync_v2, _ptsz, 4, kCopyAsync)                                             \
  BOTH(H, cuMemcpyDtoHAsync_v2, _ptsz, 4, kCopyAsync)                                             \
  BOTH(H, cuMemcpyDtoDAsync_v2, _ptsz, 4, kCopyAsync)                                             \
  BOTH(H, cuMemcpy2DAsync_v2, _ptsz, 2, kCopyAsync)                                               \
  BOTH(H, cuMemcpy3DAsync_v2, _ptsz, 2, kCopyAsync)                                               \
  BOTH(H, cuMemcpyPeer, _ptds, 5, kAfterUploads)                                                  \
  BOTH(H, cuMemcpyPeerAsync, _ptsz, 6, kAfterUploads)                                             \
  BOTH(H, cuMemcpy3DPeer, _ptds, 1, kAfterUploads)                                                \
  BOTH(H, cuMemcpy3DPeerAsync, _ptsz, 2, kAfterUploads)                                           \
  BOTH(H, cuMemcpyDtoA_v2, _ptds, 4, kAfterUploads)                                               \
  BOTH(H, cuMemcpyAtoD_v2, _ptds, 4, kAfterUploads)                                               \
  BOTH(H, cuMemsetD2D16_v2, _ptds, 5, MEMSET_WITH(cuMemsetD2D16Async))                            \
  BOTH(H, cuMemsetD2D32_v2, _ptds, 5, MEMSET_WITH(cuMemsetD2D32Async))                            \
  BOTH(H, cuMemsetD2D16Async, _ptsz, 6, kInStream<CallKind::kMemset>)                             \
  BOTH(H, cuMemsetD2D32Async, _ptsz, 6, kInStream<CallKind::kMemset>)                             \
  BOTH(H, cuStreamWriteValue32_v2, _ptsz, 4, kAfterUploads)                                       \
  BOTH(H, cuStreamWriteValue64_v2, _ptsz, 4, kAfterUploads)                                       \
  PLAIN(H, cuMemUnmap, 2, kAfterUploads)                                                          \
  PLAIN(H, cuModuleUnload, 1, kAfterUploads)                                                      \
  H(unload, "cuLibraryUnload", 12000, decltype(cuLibraryUnload), 1, kAfterUploads)                \
  BOTH(H, cuStreamSynchronize, _ptsz, 1, kWait<CallKind::kStreamSync>)                            \
  BOTH(H, cuStreamQuery, _ptsz, 1, kWait<CallKind::kStreamQuery>)                                 \
  PLAIN(H, cuEventSynchronize, 1, kWait<CallKind::kEventSync>)                                    \
  PLAIN(H, cuEventQuery, 1, kWait<CallKind::kEventQuery>)                                         \
  PLAIN(H, cuCtxSynchronize, 0, kWait<CallKind::kDeviceSync>)                                     \
  H(sync_context, "cuCtxSynchronize_v2", 13000, SyncContext, 1, kWait<CallKind::kDeviceSync>)     \
  H(read_timer, "cuEventElapsedTime", kBaseVersion, ReadTimer, 3, kReadTimer)                     \
  H(read_timer_2, "cuEventElapsedTime_v2", 12080, ReadTimer, 3, kReadTimer)                       \
  PLAIN(H, cuMemAlloc_v2, 2, kAllocate)                                                           \
  PLAIN(H, cuMemFree_v2, 1, kFree<false>)                                                         \
  PLAIN(H, cuMemAllocHost_v2, 2, kAllocatePinned)                                                 \
  PLAIN(H, cuMemHostAlloc, 3, kAllocatePinned)                                                    \
  PLAIN(H, cuMemFreeHost, 1, kFree<true>)                                                         \
  PLAIN(H, cuMemHostRegister_v2, 3, kRegister)                                                    \
  PLAIN(H, cuMemHostUnregister, 1, kUnregister)                                                   \
  PLAIN(H, cuMemAllocPitch_v2, 5, kAllocateOtherwise)                                             \
  PLAIN(H, cuMemCreate, 4, kAllocateOtherwise)                                                    \
  BOTH(H, cuMemAllocAsync, _ptsz, 3, kAllocateAsync)                                              \
  BOTH(H, cuMemAllocFromPoolAsync, _ptsz, 4, kAllocateFromPool)                                   \
  BOTH(H, cuMemFreeAsync, _ptsz, 2, kFreeAsync)                                                   \
  PLAIN(H, cuStreamCreate, 2, kMakeStream)                                                        \
  PLAIN(H, cuStreamCreateWithPriority, 3, kMakeStream)                                            \
  H(green_stream, "cuGreenCtxStreamCreate", 12050, MakeGreenStream, 4, kMakeStream)               \
  PLAIN(H, cuStreamDestroy_v2, 1, kDestroyStream)                                                 \
  BOTH(H, cuStreamBeginCapture_v2, _ptsz, 2, kBeginCapture)                                       \
  H(to_graph, "cuStreamBeginCaptureToGraph", 12030, CaptureToGraph, 6, kBeginCapture)             \
  H(to_graph_2, "cuStreamBeginCaptureToGraph_ptsz", 12030, CaptureToGraph, 6, kBeginCapture)      \
  BOTH(H, cuStreamEndCapture, _ptsz, 2, kEndCapture)                                              \
  PLAIN(H, cuCtxDestroy_v2, 1, kDestroyContext)                                                   \
  PLAIN(H, cuDevicePrimaryCtxReset_v2, 1, kEndPrimaryContext<true>)                               \
  PLAIN(H, cuDevicePrimaryCtxRelease_v2, 1, kEndPrimaryContext<false>)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

ALL_HOOKS(DEFINE_HOOK)

namespace {

struct Listed {
  Hook* about;
  void* function;
};

auto all_hooks() { return std::array{ALL_HOOKS(LIST_HOOK)}; }

// The version and the flags that were asked for choose the signature, by rules that later drivers
// extend. So the driver is asked for each signature that we know, and the answers are compared.
void* hook_for_lookup(std::string_view plain_name, void* found) {
  auto* look_up = reinterpret_cast<LookUp*>(find_real(about_look_up));
  for (const auto& [about, function] : all_hooks()) {
    if (look_up == nullptr || about->plain_name() != plain_name) continue;
    void* known = nullptr;
    look_up(std::string(plain_name).c_str(), &known, about->version,
            about->per_thread() ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                : CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    if (known != found || found == function) continue;
    about->real = found;
    return function;
  }
  return found;
}

}  // namespace

bool has_hook(const char* symbol) {
  return std::ranges::any_of(all_hooks(),
                             [&](const Listed& hook) { return hook.about->symbol == symbol; });
}

void* hook_or(const char* symbol, void* found) {
  // Another library may have a function of that name.
  if (found == nullptr || found != driver_symbol(symbol)) return found;
  for (const auto& [about, function] : all_hooks()) {
    if (about->symbol == symbol) return function;
  }
  return found;
}

}  // namespace streamcheck::intervene

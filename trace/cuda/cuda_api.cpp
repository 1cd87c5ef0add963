#include "trace/cuda/cuda_api.h"

#include <array>
#include <cctype>
#include <initializer_list>
#include <iterator>
#include <string>

#include "trace/cuda/kinds.h"

namespace streamcheck {
namespace {

template <class Enum>
Enum by_number(std::int64_t number, std::initializer_list<Enum> values) {
  return number >= 0 && number < std::ssize(values) ? std::data(values)[number] : Enum{};
}

}  // namespace

CollectiveKind collective_named(std::string_view name) {
  using enum CollectiveKind;
  std::string letters;
  for (const char letter : name.substr(0, name.find_first_of("(<"))) {
    if (letter != '_')
      letters += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  // The first that is part of the name counts. A kernel for sends and receives can do anything.
  constexpr auto kParts =
      std::to_array<std::pair<std::string_view, CollectiveKind>>({{"sendrecv", kUnknown},
                                                                  {"allreduce", kAllReduce},
                                                                  {"crossdevicereduce", kAllReduce},
                                                                  {"allgather", kAllGather},
                                                                  {"reducescatter", kReduceScatter},
                                                                  {"alltoall", kAllToAll},
                                                                  {"broadcast", kBroadcast},
                                                                  {"reduce", kReduce},
                                                                  {"gather", kGather},
                                                                  {"scatter", kScatter},
                                                                  {"send", kSend},
                                                                  {"recv", kReceive}});
  for (const auto& [part, kind] : kParts) {
    if (letters.find(part) != std::string::npos) return kind;
  }
  return kUnknown;
}

Direction direction_from_cupti(std::int64_t copy_kind) {
  using enum Direction;
  // 3 to 7 have a CUDA array at one end, which is device memory to us.
  return by_number(copy_kind, {kUnknown, kUpload, kDownload, kUpload, kDownload, kOnDevice,
                               kOnDevice, kOnDevice, kOnDevice, kOnHost, kPeer});
}

MemoryKind memory_from_cupti(std::int64_t memory_kind) {
  using enum MemoryKind;
  return by_number(memory_kind,
                   {kUnknown, kPageable, kPinned, kDevice, kDevice, kManaged, kDevice, kManaged});
}

StreamKind stream_from_cupti(std::int64_t flag) {
  using enum StreamKind;
  return by_number(flag, {kUnknown, kBlocking, kNonBlocking, kLegacy});
}

namespace {

struct Family {
  CallKind kind;
  std::string_view names;  // without `cuda`, `cu` or `hip`, each between spaces
};

using enum CallKind;
constexpr std::array kFamilies{
    Family{kLaunch,
           " Launch LaunchKernel LaunchKernelEx LaunchKernelExC LaunchCooperativeKernel"
           " LaunchCooperativeKernelMultiDevice LaunchGrid LaunchGridAsync"
           " ModuleLaunchKernel ExtModuleLaunchKernel ExtLaunchKernel "},
    Family{kGraphLaunch, " GraphLaunch "},
    Family{kHostFunction, " LaunchHostFunc StreamAddCallback "},
    Family{kEventRecord, " EventRecord EventRecordWithFlags "},
    Family{kStreamWait, " StreamWaitEvent "},
    Family{kDeviceSync, " DeviceSynchronize ThreadSynchronize CtxSynchronize "},
    Family{kStreamSync, " StreamSynchronize "},
    Family{kEventSync, " EventSynchronize "},
    Family{kStreamQuery, " StreamQuery "},
    Family{kEventQuery, " EventQuery "},
    Family{kAlloc,
           " Malloc MallocPitch Malloc3D MallocArray Malloc3DArray MallocManaged MemAlloc"
           " MemAllocPitch MemAllocManaged ArrayCreate Array3DCreate MemCreate MemMap"
           " MemSetAccess "},
    Family{kFree, " Free FreeArray MemFree ArrayDestroy MemUnmap MemRelease "},
    Family{kPin, " MallocHost HostAlloc HostRegister MemAllocHost MemHostAlloc MemHostRegister "},
    Family{kUnpin, " FreeHost HostUnregister MemFreeHost MemHostUnregister "},
    Family{kPoolAlloc, " MallocAsync MallocFromPoolAsync MemAllocAsync MemAllocFromPoolAsync "},
    Family{kPoolFree, " FreeAsync MemFreeAsync "},
    Family{kModuleLoad,
           " ModuleLoad ModuleLoadData ModuleLoadDataEx ModuleLoadFatBinary LibraryLoadData"
           " LibraryLoadFromFile "},
    Family{kBeginCapture, " StreamBeginCapture StreamBeginCaptureToGraph "},
    Family{kEndCapture, " StreamEndCapture "},
    Family{kContextDestroy,
           " DeviceReset CtxDestroy DevicePrimaryCtxReset DevicePrimaryCtxRelease "},
    Family{kStreamMemoryOp,
           " StreamWaitValue32 StreamWaitValue64 StreamWriteValue32 StreamWriteValue64"
           " StreamBatchMemOp WaitExternalSemaphoresAsync SignalExternalSemaphoresAsync "},
    Family{kOther,
           " MemGetInfo DeviceGetAttribute DeviceGetName DeviceTotalMem CtxCreate CtxSetLimit"
           " CtxEnablePeerAccess CtxDisablePeerAccess DevicePrimaryCtxRetain StreamCreate"
           " StreamCreateWithPriority StreamDestroy GraphInstantiate GraphInstantiateWithFlags"
           " GraphInstantiateWithParams GraphExecUpdate GraphUpload GraphExecDestroy"
           " GraphDestroy MemPoolCreate MemPoolDestroy MemPoolTrimTo MemPrefetchAsync MemAdvise"
           " MemAddressReserve MemAddressFree IpcGetMemHandle IpcOpenMemHandle"
           " IpcCloseMemHandle TexObjectCreate TexObjectDestroy ModuleUnload LibraryUnload"
           " LinkAddData LinkComplete GraphicsMapResources GraphicsUnmapResources"
           " GraphConditionalHandleCreate GreenCtxCreate GraphExecKernelNodeSetParams"
           " GraphExecMemcpyNodeSetParams GraphExecMemsetNodeSetParams GraphExecNodeSetParams"
           " GraphAddKernelNode GraphAddMemcpyNode GraphAddMemsetNode GraphAddNode"
           " GraphKernelNodeSetParams GraphMemcpyNodeSetParams GraphMemsetNodeSetParams"
           " GraphNodeSetParams "},
};

// Empty for a name that is not CUDA's. HIP's calls, in imported traces, are named after them.
std::string_view stem_of(std::string_view name) {
  std::string_view stem = plain_api_name(name);
  if (stem.starts_with("__")) stem.remove_prefix(2);
  if (stem.starts_with("hip")) return stem.substr(3);
  if (!stem.starts_with("cu")) return {};
  return stem.substr(stem.starts_with("cuda") ? 4 : 2);
}

}  // namespace

std::string_view plain_api_name(std::string_view name) {
  // No CUDA function has an underscore in its own name; the runtime's internal ones start with two.
  return name.substr(0, name.find('_', name.find_first_not_of('_')));
}

bool is_per_thread_variant(std::string_view name) {
  return name.find("_ptsz") != std::string_view::npos ||
         name.find("_ptds") != std::string_view::npos;
}

std::optional<CallKind> classify_api(std::string_view name) {
  const std::string_view stem = stem_of(name);
  if (stem.empty()) return std::nullopt;
  if (stem.starts_with("Memcpy")) return stem.ends_with("Async") ? kCopyAsync : kCopy;
  // A memset of device memory is asynchronous whatever it is called.
  if (stem.starts_with("Memset")) return kMemset;
  const std::string word = ' ' + std::string(stem) + ' ';
  for (const Family& family : kFamilies) {
    if (family.names.find(word) != std::string_view::npos) return family.kind;
  }
  return std::nullopt;
}

std::optional<Feature> feature_of_api(std::string_view name) {
  const std::string_view stem = stem_of(name);
  if (classify_api(name) == kStreamMemoryOp) return Feature::kStreamMemoryOps;
  if (stem == "GraphConditionalHandleCreate") return Feature::kConditionalNodes;
  if (stem == "GreenCtxCreate") return Feature::kGreenContexts;
  if (stem.starts_with("LaunchCooperativeKernel")) return Feature::kCooperativeLaunch;
  if (stem == "GraphExecUpdate" || (stem.starts_with("GraphExec") && stem.ends_with("SetParams")))
    return Feature::kGraphUpdate;
  return std::nullopt;
}

}  // namespace streamcheck

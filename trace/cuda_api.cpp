#include "trace/cuda_api.h"

#include <array>
#include <string>

namespace streamcheck {
namespace {

struct Family {
  CallKind kind;
  std::string_view names;  // without `cuda` or `cu`, each between spaces
};

using enum CallKind;
constexpr std::array kFamilies{
    Family{kLaunch,
           " Launch LaunchKernel LaunchKernelEx LaunchKernelExC LaunchCooperativeKernel"
           " LaunchCooperativeKernelMultiDevice LaunchGrid LaunchGridAsync "},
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
    Family{kOther,
           " MemGetInfo DeviceGetAttribute DeviceGetName DeviceTotalMem CtxCreate CtxSetLimit"
           " CtxEnablePeerAccess CtxDisablePeerAccess DevicePrimaryCtxRetain StreamCreate"
           " StreamCreateWithPriority StreamDestroy GraphInstantiate GraphInstantiateWithFlags"
           " GraphInstantiateWithParams GraphExecUpdate GraphUpload GraphExecDestroy"
           " GraphDestroy MemPoolCreate MemPoolDestroy MemPoolTrimTo MemPrefetchAsync MemAdvise"
           " MemAddressReserve MemAddressFree IpcGetMemHandle IpcOpenMemHandle"
           " IpcCloseMemHandle TexObjectCreate TexObjectDestroy ModuleUnload LibraryUnload"
           " LinkAddData LinkComplete GraphicsMapResources GraphicsUnmapResources "},
};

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
  std::string_view stem = plain_api_name(name);
  if (stem.starts_with("__")) stem.remove_prefix(2);
  if (!stem.starts_with("cu")) return std::nullopt;
  stem.remove_prefix(stem.starts_with("cuda") ? 4 : 2);
  if (stem.starts_with("Memcpy")) return stem.ends_with("Async") ? kCopyAsync : kCopy;
  // A memset of device memory is asynchronous whatever it is called.
  if (stem.starts_with("Memset")) return kMemset;
  const std::string word = ' ' + std::string(stem) + ' ';
  for (const Family& family : kFamilies) {
    if (family.names.find(word) != std::string_view::npos) return family.kind;
  }
  return std::nullopt;
}

}  // namespace streamcheck

#include "injection/call_arguments.h"

#include <cupti.h>

#include <array>
#include <utility>

namespace streamcheck::injection {
namespace {

template <class Parameters>
Arguments read(const void* parameters) {
  const auto& given = *static_cast<const Parameters*>(parameters);
  Arguments arguments;
  if constexpr (requires { given.hStream; }) arguments.stream = given.hStream;
  if constexpr (requires { given.config->hStream; }) arguments.stream = given.config->hStream;
  if constexpr (requires { given.hEvent; }) arguments.event = given.hEvent;
  if constexpr (requires { given.bytesize; }) arguments.bytes = given.bytesize;
  return arguments;
}

using Entry = std::pair<std::string_view, ArgumentReader>;

// A call's per-thread variant has the same parameters.
constexpr std::array kReaders{
    Entry{"cuEventQuery", read<cuEventQuery_params>},
    Entry{"cuEventRecord", read<cuEventRecord_params>},
    Entry{"cuEventRecordWithFlags", read<cuEventRecordWithFlags_params>},
    Entry{"cuEventSynchronize", read<cuEventSynchronize_params>},
    Entry{"cuGraphLaunch", read<cuGraphLaunch_params>},
    Entry{"cuLaunchCooperativeKernel", read<cuLaunchCooperativeKernel_params>},
    Entry{"cuLaunchHostFunc", read<cuLaunchHostFunc_params>},
    // It begins like the first version, and only the newest headers have it.
    Entry{"cuLaunchHostFunc_v2", read<cuLaunchHostFunc_params>},
    Entry{"cuLaunchKernel", read<cuLaunchKernel_params>},
    Entry{"cuLaunchKernelEx", read<cuLaunchKernelEx_params>},
    Entry{"cuMemAlloc_v2", read<cuMemAlloc_v2_params>},
    Entry{"cuMemAllocAsync", read<cuMemAllocAsync_params>},
    Entry{"cuMemAllocFromPoolAsync", read<cuMemAllocFromPoolAsync_params>},
    Entry{"cuMemAllocHost_v2", read<cuMemAllocHost_v2_params>},
    Entry{"cuMemAllocManaged", read<cuMemAllocManaged_params>},
    Entry{"cuMemFreeAsync", read<cuMemFreeAsync_params>},
    Entry{"cuMemHostAlloc", read<cuMemHostAlloc_params>},
    Entry{"cuMemHostRegister_v2", read<cuMemHostRegister_v2_params>},
    Entry{"cuStreamAddCallback", read<cuStreamAddCallback_params>},
    Entry{"cuStreamBeginCapture_v2", read<cuStreamBeginCapture_v2_params>},
    // It begins like the plain call, and older headers do not have it.
    Entry{"cuStreamBeginCaptureToGraph", read<cuStreamBeginCapture_v2_params>},
    Entry{"cuStreamEndCapture", read<cuStreamEndCapture_params>},
    Entry{"cuStreamQuery", read<cuStreamQuery_params>},
    Entry{"cuStreamSynchronize", read<cuStreamSynchronize_params>},
    Entry{"cuStreamWaitEvent", read<cuStreamWaitEvent_params>},
};

}  // namespace

ArgumentReader argument_reader(std::string_view name) {
  name = name.substr(0, name.find("_ptsz"));
  for (const auto& [known, reader] : kReaders) {
    if (known == name) return reader;
  }
  return nullptr;
}

}  // namespace streamcheck::injection

#include "injection/activity/activity.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/system.h"
#include "injection/log/process_facts.h"
#include "protocol/control.h"
#include "trace/cuda/cuda_api.h"

namespace streamcheck::injection {
namespace {

// CONCURRENT_KERNEL, never KERNEL, which would serialize the GPU.
constexpr std::array kWorkKinds{CUPTI_ACTIVITY_KIND_OVERHEAD, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                CUPTI_ACTIVITY_KIND_MEMSET};
constexpr std::array kCallKinds{CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER};

void enable(const Cupti& cupti, CUpti_ActivityKind kind, bool with_existing = false) {
  cupti.check((with_existing ? cupti.enable_and_dump : cupti.enable_activity)(kind),
              "cuptiActivityEnable");
}

// CUPTI has been seen to write a listed device into a buffer that it had handed back. So devices
// are listed once in a process's life, and the buffers of that moment are never used again.
void enable_devices(const Cupti& cupti, bool late) {
  if (!late) return enable(cupti, CUPTI_ACTIVITY_KIND_DEVICE);
  if (!knows_devices())
    retire_buffers_of([&] { enable(cupti, CUPTI_ACTIVITY_KIND_DEVICE, /*with_existing=*/true); });
}

}  // namespace

bool can_record_events(const Cupti& cupti) {
  return cupti.version < kCupti12Point8 || cupti.version >= kCupti13;
}

bool records_graphs_whole() { return environment_variable(kGraphsVariable) == "whole"; }

void start_activity(const Cupti& cupti, bool late, bool with_calls) {
  enable_devices(cupti, late);
  enable(cupti, CUPTI_ACTIVITY_KIND_CONTEXT, late);
  enable(cupti, CUPTI_ACTIVITY_KIND_STREAM, late);
  for (const CUpti_ActivityKind kind : kWorkKinds) enable(cupti, kind);
  // This takes the place of the records of their nodes.
  if (records_graphs_whole()) enable(cupti, CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  if (!with_calls) return;
  if (can_record_events(cupti)) enable(cupti, CUPTI_ACTIVITY_KIND_CUDA_EVENT);
  // In CUDA 12.8 these records turn on the timing of events as well.
  if (cupti.version != kCupti12Point8) enable(cupti, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION);
  for (const CUpti_ActivityKind kind : kCallKinds) enable(cupti, kind);
}

void stop_activity(const Cupti& cupti, bool with_calls) {
  if (with_calls) {
    std::ranges::for_each(kCallKinds | std::views::reverse, cupti.disable_activity);
    cupti.disable_activity(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION);
    cupti.disable_activity(CUPTI_ACTIVITY_KIND_CUDA_EVENT);
  }
  // Older ones can crash when this is turned off while kernels run.
  if (cupti.version > kCupti13) cupti.disable_activity(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  stop_promising_zeroed_buffers(cupti);
}

}  // namespace streamcheck::injection

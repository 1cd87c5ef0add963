#include "injection/calls/resources.h"

#include <cstring>
#include <string>
#include <string_view>

#include "base/system.h"
#include "injection/log/process_facts.h"
#include "injection/log/thread_log.h"
#include "protocol/control.h"

namespace streamcheck::injection {
namespace {

void note_stream(const Cupti& cupti, const CUpti_ResourceData& resource) {
  std::uint32_t stream = 0;
  if (cupti.get_stream_id(resource.context, resource.resourceHandle.stream, 0, &stream) ==
      CUPTI_SUCCESS)
    stream_created(resource.resourceHandle.stream, stream);
}

// Kernels that launch kernels leave no record of it, but their module names the device runtime's
// function for it.
void note_module(const CUpti_ModuleResourceData& module) {
  constexpr std::string_view kLaunchFromDevice = "__cudaCDP2LaunchDevice";
  if (module.pCubin != nullptr && memmem(module.pCubin, module.cubinSize, kLaunchFromDevice.data(),
                                         kLaunchFromDevice.size()) != nullptr)
    remember_feature(Feature::kDynamicParallelism);
}

// CUPTI takes this only once the driver has started.
void count_migrations(const Cupti& cupti) {
  if (environment_variable(kMigrationsVariable) != "1") return;
  const auto counter = [](CUpti_ActivityUnifiedMemoryCounterKind kind) {
    return CUpti_ActivityUnifiedMemoryCounterConfig{
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, kind, 0, 1};
  };
  std::array counters{counter(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD),
                      counter(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH)};
  CUptiResult result = cupti.configure_migrations(counters.data(), counters.size());
  if (result == CUPTI_SUCCESS)
    result = cupti.enable_activity(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  if (result == CUPTI_SUCCESS) {
    ThreadLog::current()->add(SettingRow{.name = kMigrationsSetting, .value = "1"});
    return;
  }
  const char* why = "unknown error";
  cupti.get_result_string(result, &why);
  ThreadLog::current()->add(Problem{std::string("page migrations are not recorded: ") + why});
}

}  // namespace

void note_resource(const Cupti& cupti, CUpti_CallbackId id, const void* data) {
  if (id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED) return count_migrations(cupti);  // it has no data
  const auto& resource = *static_cast<const CUpti_ResourceData*>(data);
  const void* details = resource.resourceDescriptor;
  switch (id) {
    case CUPTI_CBID_RESOURCE_STREAM_CREATED: return note_stream(cupti, resource);
    case CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING:
      return stream_destroyed(resource.resourceHandle.stream);
    case CUPTI_CBID_RESOURCE_MODULE_LOADED:
      if (details != nullptr) note_module(*static_cast<const CUpti_ModuleResourceData*>(details));
      return;
    default: return;  // turned on by someone else in the process
  }
}

}  // namespace streamcheck::injection

#include "injection/cupti_library.h"

#include <dlfcn.h>

#include <string>

#include "trace/cupti_search.h"
#include "trace/error.h"

namespace streamcheck::injection {
namespace {

template <class Function>
void bind(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) throw Error(std::string("this CUPTI has no ") + name);
}

}  // namespace

void Cupti::check(CUptiResult result, const char* call) const {
  if (result == CUPTI_SUCCESS) return;
  const char* name = "an unknown error";
  get_result_string(result, &name);
  std::string message = std::string(call) + " failed with " + name;
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    message +=
        ": another tool (Nsight, cuda-gdb, compute-sanitizer, torch.profiler) already has CUPTI";
  } else if (result == CUPTI_ERROR_NOT_INITIALIZED) {
    message += ": CUPTI " + std::to_string(version) +
               " may not suit this driver; set STREAMCHECK_CUPTI to another libcupti.so";
  }
  throw Error(message);
}

Cupti load_cupti() {
  const OpenedCupti opened = open_cupti();
  void* library = opened.handle;
  Cupti cupti;
  cupti.version = opened.version;
  bind(library, "cuptiGetResultString", cupti.get_result_string);
  bind(library, "cuptiSubscribe", cupti.subscribe);
  bind(library, "cuptiEnableCallback", cupti.enable_callback);
  bind(library, "cuptiGetCallbackName", cupti.get_callback_name);
  bind(library, "cuptiSetThreadIdType", cupti.set_thread_id_type);
  bind(library, "cuptiGetStreamIdEx", cupti.get_stream_id);
  bind(library, "cuptiGetGraphNodeId", cupti.get_graph_node_id);
  bind(library, "cuptiActivityRegisterCallbacks", cupti.register_buffers);
  bind(library, "cuptiActivityEnable", cupti.enable_activity);
  bind(library, "cuptiActivityEnableAndDump", cupti.enable_and_dump);
  bind(library, "cuptiActivityDisable", cupti.disable_activity);
  bind(library, "cuptiActivitySetAttribute", cupti.set_attribute);
  bind(library, "cuptiActivityFlushAll", cupti.flush);
  bind(library, "cuptiActivityGetNextRecord", cupti.next_record);
  bind(library, "cuptiActivityGetNumDroppedRecords", cupti.dropped_records);
  return cupti;
}

}  // namespace streamcheck::injection

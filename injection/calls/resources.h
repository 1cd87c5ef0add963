#pragma once

// CUPTI's callbacks about streams, modules and graph nodes. They run on the program's threads.

#include <array>

#include "injection/log/thread_log.h"
#include "injection/support/cupti_library.h"

namespace streamcheck::injection {

inline constexpr std::array kResourceCallbacks{
    CUPTI_CBID_RESOURCE_STREAM_CREATED,          CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_LOADED,           CUPTI_CBID_RESOURCE_GRAPHNODE_DEPENDENCY_CREATED,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,        CUPTI_CBID_RESOURCE_CU_INIT_FINISHED,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,       CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING};

// `log` is null between windows.
void note_resource(const Cupti& cupti, CUpti_CallbackId id, const void* data, ThreadLog* log);

// From the data of GRAPHNODE_CREATED.
CUgraphNode made_node(const void* data);

}  // namespace streamcheck::injection

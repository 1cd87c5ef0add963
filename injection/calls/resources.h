#pragma once

// CUPTI's callbacks about streams, modules and graph nodes. They run on the program's threads.

#include <array>

#include "injection/log/thread_log.h"
#include "injection/support/cupti_library.h"

namespace streamcheck::injection {

// Those that matter between windows too.
inline constexpr std::array kResourceCallbacks{
    CUPTI_CBID_RESOURCE_STREAM_CREATED,   CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_LOADED,    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
    CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING};
// Those that tell how a graph's nodes hang together.
inline constexpr std::array kGraphCallbacks{CUPTI_CBID_RESOURCE_GRAPHNODE_DEPENDENCY_CREATED,
                                            CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED};

// `log` is null between windows.
void note_resource(const Cupti& cupti, CUpti_CallbackId id, const void* data, ThreadLog* log);

// From the data of GRAPHNODE_CREATED.
CUgraphNode made_node(const void* data);

}  // namespace streamcheck::injection

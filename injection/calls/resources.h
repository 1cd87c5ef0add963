#pragma once

// CUPTI's callbacks about streams and modules, which are on between windows too. They run on the
// program's threads.

#include <array>

#include "injection/support/cupti_library.h"

namespace streamcheck::injection {

inline constexpr std::array kResourceCallbacks{
    CUPTI_CBID_RESOURCE_STREAM_CREATED,   CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_LOADED,    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
    CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING};

void note_resource(const Cupti& cupti, CUpti_CallbackId id, const void* data);

}  // namespace streamcheck::injection

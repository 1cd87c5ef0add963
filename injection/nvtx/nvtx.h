#pragma once

// Points NVTX's functions at ours. Each library that uses NVTX has its own copy, which asks once
// for the plain functions and once for each extension.

#include <string_view>

namespace streamcheck::injection {

using NvtxExportTableGetter = const void* (*)(unsigned int id);

bool install_nvtx_handlers(NvtxExportTableGetter get_table);

// For a range of NCCL's that begins. `attributes` is its nvtxEventAttributes_t.
void note_nccl_range(const char* domain, std::string_view name, const void* attributes);

// `module` is an nvtxExtModuleInfo_t. False for any extension but that for payloads.
bool install_nvtx_payload_handlers(void* module);

}  // namespace streamcheck::injection

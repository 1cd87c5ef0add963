#pragma once

namespace streamcheck::injection {

using NvtxExportTableGetter = const void* (*)(unsigned int id);

// Points one copy of NVTX (each library that uses it has its own) at our range handlers. They need
// neither CUDA nor CUPTI, so ranges that begin before cuInit are kept.
bool install_nvtx_handlers(NvtxExportTableGetter get_table);

}  // namespace streamcheck::injection

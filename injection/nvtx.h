#pragma once

namespace streamcheck::injection {

using NvtxExportTableGetter = const void* (*)(unsigned int id);

// Points one copy of NVTX (each library that uses it has its own) at our range handlers. They need
// neither CUDA nor CUPTI, so ranges that begin before cuInit are kept.
// `on_capture_range` is told when the range that STREAMCHECK_NVTX_CAPTURE names begins and ends.
bool install_nvtx_handlers(NvtxExportTableGetter get_table, void (*on_capture_range)(bool inside));
bool inside_nvtx_capture_range();

// Ranges that end while this is off are dropped. It starts on.
void keep_nvtx_ranges(bool keep);

}  // namespace streamcheck::injection

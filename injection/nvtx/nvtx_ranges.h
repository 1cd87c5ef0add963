#pragma once

// The NVTX ranges that are open, on all threads. This needs neither CUDA nor CUPTI, so ranges that
// begin before cuInit, or before a window, are kept. Ranges that end go to the thread's log.

#include <cstdint>
#include <string>
#include <vector>

#include "injection/log/thread_log.h"

namespace streamcheck::injection {

// A domain is its name from intern_nvtx_string(), or null for the default one.
using NvtxDomain = const char*;

// The text lives for ever, so the pointer can serve as the handle of a domain or registered string.
const char* intern_nvtx_string(std::string text);

// These return the range's depth, as NVTX does: -1 if there was nothing to pop.
int push_range(NvtxDomain domain, std::string name);
int pop_range(NvtxDomain domain);
std::uint64_t start_range(NvtxDomain domain, std::string name);
void end_range(std::uint64_t id);

// As if they ended now.
std::vector<RangeRecord> open_nvtx_ranges();

// Ranges that end while this is off are dropped. It starts on.
void keep_nvtx_ranges(bool keep);
bool keeps_nvtx_ranges();

// `tell` learns when the range that STREAMCHECK_NVTX_CAPTURE names begins and ends.
void watch_nvtx_capture_range(void (*tell)(bool inside));
bool inside_nvtx_capture_range();

}  // namespace streamcheck::injection

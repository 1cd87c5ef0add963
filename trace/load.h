#pragma once

#include <filesystem>
#include <functional>

#include "trace/stack_rows.h"
#include "trace/trace.h"

namespace streamcheck {

// Gets to name the addresses that the file has no symbols for.
using NameAddresses = std::function<void(StackRows&)>;

// Reads a streamcheck trace, a Nsight Systems export or Kineto JSON, told apart by their content.
// The file is never changed. Throws an Error that names the file and what is wrong with it.
Trace load_trace(const std::filesystem::path& path, const NameAddresses& name_addresses = {});

}  // namespace streamcheck

#pragma once

#include <filesystem>
#include <functional>

#include "trace/builder/builder.h"
#include "trace/fold/fold.h"
#include "trace/format/sqlite.h"
#include "trace/model/trace.h"
#include "trace/sites/stack_rows.h"

namespace streamcheck {

// How a file from `streamcheck summarize` begins.
inline constexpr std::string_view kSummaryMark = "streamcheck summary ";

// What streamcheck's own recorder sees.
Evidence recorder_evidence();

bool is_streamcheck_trace(const Database& db);

// Throws if the file is of a newer format.
void read_streamcheck_trace(const Database& db, TraceBuilder& builder);

// Gets to name the addresses that the file has no symbols for.
using NameAddresses = std::function<void(StackRows&)>;

// Reads a streamcheck trace, a Nsight Systems export or Kineto JSON, told apart by their content.
// The file is never changed. Throws an Error that names the file and what is wrong with it, or that
// what is selected would not fit in memory.
Trace load_trace(const std::filesystem::path& path, const NameAddresses& name_addresses = {},
                 const Selection& selection = {});

}  // namespace streamcheck

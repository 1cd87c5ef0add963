#pragma once

// Other tools' traces, as rows for a TraceBuilder. Each returns what its tool could see.

#include <filesystem>
#include <string_view>

#include "trace/builder/builder.h"
#include "trace/fold/census.h"
#include "trace/format/sqlite.h"

namespace streamcheck {

// Nsight Systems' SQLite exports, from 2022 on. Any table and most columns can be missing.
bool is_nsys_export(const Database& db);
const FileLayout& nsys_layout();
Evidence import_nsys(const Database& db, TraceBuilder& builder);

// The JSON that torch.profiler and Kineto write, from 2021 on.
bool may_be_kineto(std::string_view first_bytes);
Evidence import_kineto(const std::filesystem::path& path, TraceBuilder& builder);

}  // namespace streamcheck

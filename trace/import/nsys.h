#pragma once

// Nsight Systems' SQLite exports, from 2022 on. Any table and most columns can be missing.

#include "trace/builder.h"
#include "trace/db/sqlite.h"

namespace streamcheck {

bool is_nsys_export(const Database& db);
Evidence import_nsys(const Database& db, TraceBuilder& builder);

}  // namespace streamcheck

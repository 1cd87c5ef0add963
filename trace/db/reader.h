#pragma once

#include "trace/builder.h"
#include "trace/db/sqlite.h"

namespace streamcheck {

// What streamcheck's own recorder sees.
Evidence recorder_evidence();

bool is_streamcheck_trace(const Database& db);

// Throws if the file is of a newer format.
void read_streamcheck_trace(const Database& db, TraceBuilder& builder);

}  // namespace streamcheck

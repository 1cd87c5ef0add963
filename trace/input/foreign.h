#pragma once

// The files of other tools that streamcheck does not read itself.

#include <filesystem>
#include <string_view>

#include "trace/format/sqlite.h"

namespace streamcheck {

// These throw an Error with the format's name and the way out, if it is one that they know.
void refuse_foreign(std::string_view first_bytes);
void refuse_foreign(const Database& db);

bool is_nsys_report(std::string_view first_bytes, const std::filesystem::path& name);
// Has the `nsys` on the PATH write `exported`. `name` is what the user called the report.
void export_nsys_report(const std::filesystem::path& report, const std::filesystem::path& name,
                        const std::filesystem::path& exported);

}  // namespace streamcheck

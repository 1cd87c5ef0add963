#pragma once

// Where commands read their traces from and write their results to.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "src/report/report.h"

namespace streamcheck {

// The newest recordings in the current folder, the oldest of them first. Throws if there are fewer.
std::vector<std::string> newest_here(std::size_t count);

// The given files and the traces in the given folders, or else the newest in the current one. A run
// that was cut off before it could gather its parts stands for those. Throws if `output` is one of
// them, or looks like another. A folder's summaries count where their traces are not there, or, if
// they are accepted, are no newer.
std::vector<std::filesystem::path> choose_traces(const std::vector<std::string>& given,
                                                 const std::string& output = {},
                                                 Summaries summaries = Summaries::kRefused);

inline constexpr std::string_view kSummaryExtension = ".summary";
std::filesystem::path summary_name(std::filesystem::path trace);

// To stdout if `output` is empty or "-". Throws if it cannot all be written.
void write_result(std::string_view text, const std::string& output = {});

}  // namespace streamcheck

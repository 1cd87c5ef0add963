#include "src/commands/files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <set>
#include <system_error>

#include "base/error.h"
#include "src/launch/recording.h"
#include "src/terminal/log.h"
#include "trace/import/load.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

bool is_unfinished_run(const fs::path& path) {
  std::error_code ignored;
  return fs::file_size(path, ignored) == 0 && !parts_in(parts_folder(path)).empty();
}

bool is_database(const fs::path& path) {
  std::error_code ignored;
  std::string start(kSqliteMark.size(), '\0');
  if (is_regular_file(path, ignored)) std::ifstream(path).read(start.data(), std::ssize(start));
  return start == kSqliteMark;
}

// One of the default name is taken even if it is damaged: reporting on an older one would mislead.
bool is_recording(const fs::path& path) {
  if (path.extension() != ".sqlite") return false;
  if (path.filename().string().starts_with("streamcheck-") || is_unfinished_run(path)) return true;
  try {
    return is_streamcheck_trace(Database(path, Database::Access::kRead));
  } catch (const SqliteError& error) {
    return error.needs_recovery();
  }
}

fs::path unpacked_name(fs::path path) {
  if (path.extension() == ".gz" || path.extension() == ".zst") path.replace_extension();
  return path;
}

// By their names alone, so that a damaged one is named too. `rank10` comes after `rank9`.
std::vector<fs::path> traces_in(const fs::path& folder, Summaries summaries) {
  std::vector<fs::path> traces;
  std::set<fs::path> summarized;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    std::error_code ignored;
    if (name.starts_with('.') || entry.is_directory(ignored)) continue;
    const fs::path plain = unpacked_name(entry.path());
    // Of a file and what it was made from, only one counts.
    if (plain != entry.path() && exists(plain, ignored)) continue;
    const fs::path kind = plain.extension();
    if (kind == ".nsys-rep" && exists(fs::path(plain).replace_extension(".sqlite"), ignored))
      continue;
    if (kind == ".sqlite" || kind == ".json" || kind == ".nsys-rep") traces.push_back(entry.path());
    if (kind == kSummaryExtension) summarized.insert(entry.path());
  }
  for (fs::path& trace : traces) {
    std::error_code ignored;
    const fs::path summary = summary_name(trace);
    if (summarized.erase(summary) > 0 && summaries == Summaries::kAccepted &&
        fs::last_write_time(summary, ignored) >= fs::last_write_time(trace, ignored))
      trace = summary;
  }
  traces.insert(traces.end(), summarized.begin(), summarized.end());
  if (error) throw Error("cannot read " + folder.string() + ": " + error.message());
  if (traces.empty())
    throw Error(
        "there is no trace in the folder " + folder.string(),
        "their names end in .sqlite, .json, .nsys-rep or .summary, and perhaps .gz or .zst");
  std::ranges::sort(traces, {},
                    [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return traces;
}

}  // namespace

std::vector<std::string> newest_here(std::size_t count) {
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(".")) {
    std::error_code ignored;
    if (entry.is_regular_file(ignored))
      files.emplace_back(entry.last_write_time(ignored), entry.path().filename());
  }
  std::ranges::sort(files, std::greater());
  std::vector<std::string> newest;
  for (const auto& [time, path] : files) {
    if (newest.size() < count && is_recording(path)) newest.insert(newest.begin(), path);
  }
  if (newest.size() < count) {
    throw Error(newest.empty() ? "there is no streamcheck trace in this folder"
                               : "there is only one streamcheck trace in this folder",
                "name a trace, or record one: streamcheck run ./myapp");
  }
  for (const std::string& name : newest) log_info("reading " + name);
  return newest;
}

std::vector<fs::path> choose_traces(const std::vector<std::string>& given,
                                    const std::string& output, Summaries summaries) {
  std::vector<fs::path> named;
  for (const fs::path path : given) {
    std::error_code ignored;
    std::ranges::copy(is_directory(path, ignored) ? traces_in(path, summaries) : std::vector{path},
                      std::back_inserter(named));
  }
  if (named.empty()) named.emplace_back(newest_here(1).front());
  std::vector<fs::path> traces;
  for (const fs::path& path : named) {
    const std::vector<fs::path> files =
        is_unfinished_run(path) ? parts_in(parts_folder(path)) : std::vector{path};
    traces.insert(traces.end(), files.begin(), files.end());
  }
  for (const fs::path& trace : traces) {
    std::error_code ignored;
    if (equivalent(trace, output, ignored))
      throw Error("-o names the trace itself, which would overwrite it");
  }
  if (is_database(output))
    throw Error("-o names a SQLite file, which would overwrite it: " + output,
                "the trace to read goes without -o");
  return traces;
}

fs::path summary_name(fs::path trace) {
  return unpacked_name(std::move(trace)).replace_extension(kSummaryExtension);
}

void write_result(std::string_view text, const std::string& output) {
  const bool to_stdout = output.empty() || output == "-";
  std::FILE* file = to_stdout ? stdout : std::fopen(output.c_str(), "we");
  bool written = file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size();
  if (file != nullptr)
    written = (to_stdout ? std::fflush(file) : std::fclose(file)) == 0 && written;
  if (!written) {
    throw Error("cannot write " + (to_stdout ? "to stdout" : output) + ": " +
                std::generic_category().message(errno));
  }
}

}  // namespace streamcheck

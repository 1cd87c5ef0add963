#include "src/symbols/symbolize.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "src/symbols/binary.h"
#include "src/terminal/log.h"
#include "trace/format/format.h"
#include "trace/format/writer.h"

namespace streamcheck {
namespace {

constexpr std::size_t kLongestSourceLine = 200;

// Visits a symbol row for every unnamed address. One that cannot be named gets an empty row.
template <class Visit>
void locate_all(const StackRows& stacks, bool trust_paths, Visit visit) {
  std::map<std::pair<std::string_view, std::string_view>, std::optional<Binary>> binaries;
  for (const auto& [module, address] : stacks.unnamed()) {
    const auto [entry, is_new] = binaries.try_emplace({module.path, module.build_id});
    if (is_new && (trust_paths || !module.build_id.empty())) {
      entry->second = Binary::open(std::string(module.path), module.build_id);
      if (!entry->second)
        log_debug(std::string(module.path) + " is gone or was rebuilt, so its lines are unknown");
    }
    Int depth = 0;
    for (const Location& at :
         entry->second ? entry->second->locate(address) : std::vector<Location>(1)) {
      visit(SymbolRow{module.process, module.module, address, depth++, at.function,
                      at.function_offset, at.file, at.line});
    }
  }
}

std::vector<std::string> lines_of(const std::string& path) {
  std::vector<std::string> lines;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return lines;
  std::ifstream in(path);
  for (std::string line; std::getline(in, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    line.erase(0, line.find_first_not_of(" \t"));
    std::ranges::replace(line, '\t', ' ');
    lines.push_back(line.substr(0, kLongestSourceLine));
  }
  return lines;
}

}  // namespace

void store_symbols(const std::filesystem::path& trace) {
  StackRows stacks;
  KernelNames kernels;
  {
    const Database db(trace, Database::Access::kRead);
    const auto add = [&](const auto& row) { stacks.add(row); };
    for_each_row<ModuleRow>(db, add);
    for_each_row<FrameRow>(db, add);
    for_each_row<PythonFrameRow>(db, add);
    for_each_row<SampleFrameRow>(db, add);
    for_each_row<ShapeRow>(db, [&](const ShapeRow& shape) { kernels.add(shape.name); });
    for_each_row<LaunchedRow>(db, [&](const LaunchedRow& row) { kernels.add(row.kernel); });
  }
  TraceWriter writer(trace);
  locate_all(stacks, /*trust_paths=*/true, [&](const SymbolRow& row) {
    stacks.add(row);
    writer.add(row);
  });

  std::map<std::string, std::set<Int>> wanted;
  std::set<std::string_view> files;
  for (const StackRows::Key& key : stacks.stacks()) {
    const std::vector<Frame> frames = stacks.frames(key);
    if (const auto user = find_user_frame(frames, kernels))
      wanted[std::string(frames[*user].file)].insert(frames[*user].line);
    for (const Frame& frame : frames) {
      if (!frame.file.empty() && files.insert(frame.file).second && owner_of(frame) == Owner::kUser)
        wanted[std::string(frame.file)];
    }
  }
  // A sample's line is quoted only where it is in a file that is on the stack of a call.
  for (const auto& [key, row] : stacks.sample_frames()) {
    for (const Frame& frame : stacks.frames(row)) {
      if (const auto file = wanted.find(std::string(frame.file)); file != wanted.end())
        file->second.insert(frame.line);
    }
  }
  for (const auto& [file, numbers] : wanted) {
    const std::vector<std::string> lines = lines_of(file);
    for (const Int line : numbers) {
      if (line >= 1 && line <= std::ssize(lines))
        writer.add(SourceRow{file, line, lines[line - 1]});
    }
  }
  writer.commit();
}

void name_addresses(StackRows& stacks) {
  locate_all(stacks, /*trust_paths=*/false, [&](const SymbolRow& row) { stacks.add(row); });
}

}  // namespace streamcheck

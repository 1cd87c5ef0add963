#include "trace/sites/stack_rows.h"

#include <algorithm>

namespace streamcheck {

void StackRows::add(const ModuleRow& row) {
  modules_[{row.process, row.module}] = {row.process, row.module, keep(row.path),
                                         keep(row.build_id)};
}

void StackRows::add(const FrameRow& row) {
  stacks_[{row.process, row.stack}].native[row.depth] = {row.module, row.address};
}

void StackRows::add(const SymbolRow& row) {
  symbols_[{row.process, row.module, row.address}][row.depth] = {
      .function = keep(row.function),
      .function_offset = row.function_offset,
      .file = keep(row.file),
      .line = row.line};
}

void StackRows::add(const PythonFrameRow& row) {
  stacks_[{row.process, row.stack}].python[row.depth] = {
      .function = keep(row.function), .file = keep(row.file), .line = row.line, .python = true};
}

void StackRows::add(const SourceRow& row) { sources_[{keep(row.file), row.line}] = keep(row.text); }

void StackRows::add(const SampleFrameRow& row) {
  SampleFrameRow& kept = sample_frames_[{row.process, row.frame}] = row;
  kept.function = keep(row.function);
  kept.file = keep(row.file);
  if (kept.caller >= kept.frame) kept.caller.reset();  // a damaged file could have a cycle
}

std::vector<StackRows::Unnamed> StackRows::unnamed() const {
  std::set<std::tuple<Int, Int, Int>> seen;
  std::vector<Unnamed> found;
  const auto look_at = [&](Int process, Int module_id, Int address) {
    const std::tuple key{process, module_id, address};
    const auto module = modules_.find({process, module_id});
    if (module != modules_.end() && !symbols_.contains(key) && seen.insert(key).second)
      found.push_back({module->second, address});
  };
  for (const auto& [key, stack] : stacks_) {
    for (const auto& [depth, place] : stack.native) look_at(key.first, place.first, place.second);
  }
  for (const auto& [key, row] : sample_frames_) {
    if (row.module) look_at(row.process, *row.module, row.address);
  }
  return found;
}

bool StackRows::has_module(std::string_view file_name) const {
  return std::ranges::any_of(
      modules_, [&](const auto& entry) { return entry.second.path.ends_with(file_name); });
}

std::vector<StackRows::Key> StackRows::stacks() const {
  std::vector<Key> keys;
  keys.reserve(stacks_.size());
  for (const auto& [key, stack] : stacks_) keys.push_back(key);
  return keys;
}

std::vector<Frame> StackRows::frames(Key stack) const {
  std::vector<Frame> all;
  const Stack& parts = stacks_.at(stack);
  for (const auto& [depth, place] : parts.native) append_native(stack.first, place, all);
  for (const auto& [depth, frame] : parts.python) append(frame, all);
  for (MaybeInt id = parts.sampled; id;) {
    const SampleFrameRow& row = sample_frames_.at({stack.first, *id});
    for (const Frame& frame : frames(row)) all.push_back(frame);
    id = row.caller;
  }
  return all;
}

std::vector<Frame> StackRows::frames(const SampleFrameRow& row) const {
  std::vector<Frame> all;
  if (row.module) {
    append_native(row.process, {*row.module, row.address}, all);
  } else {
    append({.function = row.function, .file = row.file, .line = row.line, .python = true}, all);
  }
  return all;
}

void StackRows::append_native(Int process, std::pair<Int, Int> place,
                              std::vector<Frame>& frames) const {
  static const std::map<Int, Frame> kNameless{{0, Frame{}}};
  const auto module = modules_.find({process, place.first});
  const auto symbols = symbols_.find({process, place.first, place.second});
  for (auto [level, frame] : symbols != symbols_.end() ? symbols->second : kNameless) {
    if (module != modules_.end()) frame.module = module->second.path;
    frame.address = place.second;
    append(frame, frames);
  }
}

void StackRows::append(Frame frame, std::vector<Frame>& frames) const {
  if (const auto text = sources_.find({frame.file, frame.line}); text != sources_.end())
    frame.source = text->second;
  frames.push_back(frame);
}

std::string_view StackRows::keep(std::string_view text) {
  const auto found = texts_.find(text);
  return found != texts_.end() ? *found : *texts_.emplace(text).first;
}

}  // namespace streamcheck

#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "trace/format/rows.h"
#include "trace/sites/call_site.h"

namespace streamcheck {

// Puts call stacks together from the rows that describe them, given in any order.
class StackRows {
 public:
  using Key = std::pair<Int, Int>;  // a process, and one of its ids

  void add(const ModuleRow& row);
  void add(const FrameRow& row);
  void add(const SymbolRow& row);
  void add(const PythonFrameRow& row);
  void add(const SourceRow& row);
  void add(const SampleFrameRow& row);
  // For an importer: this stack is the one that ends in a sample's frame.
  void add_stack(Key stack, Int frame) { stacks_[stack].sampled = frame; }

  // An address that no symbol row describes.
  struct Unnamed {
    ModuleRow module;
    Int address = 0;
  };
  std::vector<Unnamed> unnamed() const;

  bool has_module(std::string_view file_name) const;
  std::vector<Key> stacks() const;
  // Valid as long as this object is.
  std::vector<Frame> frames(Key stack) const;

  // By process and frame, so each comes after its caller.
  const std::map<Key, SampleFrameRow>& sample_frames() const { return sample_frames_; }
  // One for each function that was inlined there, the innermost first.
  std::vector<Frame> frames(const SampleFrameRow& row) const;

 private:
  struct Stack {
    std::map<Int, std::pair<Int, Int>> native;  // by depth: module and address
    std::map<Int, Frame> python;
    MaybeInt sampled;
  };
  void append_native(Int process, std::pair<Int, Int> place, std::vector<Frame>& frames) const;
  void append(Frame frame, std::vector<Frame>& frames) const;
  std::string_view keep(std::string_view text);

  std::set<std::string, std::less<>> texts_;
  std::map<Key, ModuleRow> modules_;
  std::map<std::tuple<Int, Int, Int>, std::map<Int, Frame>> symbols_;
  std::map<Key, Stack> stacks_;
  std::map<Key, SampleFrameRow> sample_frames_;
  std::map<std::pair<std::string_view, Int>, std::string_view> sources_;
};

}  // namespace streamcheck

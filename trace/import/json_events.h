#pragma once

// Streams the objects of a Chrome-trace JSON file without building a tree.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/format/rows.h"

namespace streamcheck {

// One object, flattened: the members of `args` stand beside its own, and an array of scalars
// repeats its key. Numbers keep their digits, so a number and a string holding one read the same.
class JsonObject {
 public:
  void clear() {
    text_.clear();
    members_.clear();
  }
  void add(std::string_view key, std::string_view value);

  // The `index`th value under the key; empty if there is none.
  std::string_view text(std::string_view key, int index = 0) const;
  MaybeInt integer(std::string_view key, int index = 0) const {
    return scaled(text(key, index), 0);
  }
  // Of a time in decimal microseconds. A double would lose the nanoseconds.
  MaybeInt nanoseconds(std::string_view key) const { return scaled(text(key), 3); }

 private:
  static MaybeInt scaled(std::string_view number, int power_of_ten);

  struct Member {
    std::size_t at;
    std::size_t key_size;
    std::size_t value_size;
  };
  std::string text_;
  std::vector<Member> members_;
};

// The scalars of a small document, at any depth. Empty if it is not JSON.
JsonObject flatten_json(const std::string& text);

// The one top-level object that is read.
inline constexpr std::string_view kJobMember = "distributedInfo";

// Visits that, and each object in a top-level array, with its key ("traceEvents" for a file that is
// a bare array). Throws if the file is not JSON, or passes the limits in docs/imports.md.
void for_each_json_object(
    const std::filesystem::path& path,
    const std::function<void(std::string_view list, const JsonObject&)>& visit);

}  // namespace streamcheck

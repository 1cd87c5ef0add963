#pragma once

// Names the addresses of one binary, with libdw.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trace/format/rows.h"

struct Dwfl;
struct Dwfl_Module;

namespace streamcheck {

struct Location {
  std::string function{};
  Int function_offset = 0;
  std::string file{};
  Int line = 0;
};

class Binary {
 public:
  // Empty if there is no such binary, or if it has been rebuilt: its lines would be wrong.
  static std::optional<Binary> open(const std::string& path, std::string_view build_id);

  // One for each function that the address is in, the innermost inlined one first. Never empty.
  std::vector<Location> locate(Int address);

  // Where each function is described, by where its code starts.
  using Functions = std::map<std::uint64_t, std::uint64_t>;

 private:
  struct Symbol {
    std::uint64_t start;
    std::uint64_t size;
    const char* name;
  };
  Binary() = default;

  std::shared_ptr<Dwfl> dwfl_;
  Dwfl_Module* module_ = nullptr;
  std::map<std::uint64_t, Functions> units_;
  std::vector<Symbol> symbols_;  // by start; libdw's own look-up reads them all for each address
};

}  // namespace streamcheck

#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "injection/unwinder.h"
#include "trace/db/writer.h"

namespace streamcheck::injection {

// Gives each distinct call stack a number. Only addresses are kept; names are found after the run.
class Stacks {
 public:
  // The number of the calling thread's stack, or 0 if there are too many to keep; and if it is new.
  std::pair<std::uint32_t, bool> capture();
  // Writes the stacks that are new since the last call. For the writer thread.
  void write_new(TraceWriter& writer);

 private:
  using Addresses = std::vector<void*>;
  struct Pending {
    std::vector<FrameRow> frames;
    std::vector<std::pair<Int, std::pair<std::string, std::string>>> modules;
    Int lost = 0;
  };

  std::uint32_t find(std::uint64_t hash, std::span<void* const> addresses);
  std::uint32_t add(std::uint64_t hash, std::span<void* const> addresses);

  Unwinder unwinder_;
  std::mutex mutex_;
  std::unordered_multimap<std::uint64_t, std::pair<Addresses, std::uint32_t>> known_;
  std::map<std::pair<std::string, std::string>, Int> modules_;  // by path and build id
  Pending pending_;
};

}  // namespace streamcheck::injection

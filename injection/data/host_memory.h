#pragma once

// What `run --data` adds: hashes of the host's side of copies, and whether the host touched what
// the GPU wrote for it.
//
// A touch is seen without protecting a page, which would make a system call on it fail. CUDA's
// pinned memory is a shared mapping, so its page table entries can be dropped and the pages stay.
// Any access, the kernel's too, puts the entry back, and /proc/self/pagemap shows that. Other
// memory cannot be watched: dropping a private page would lose it.
//
// Lock order: ours, then the AddressSpace's or a log's.

#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "injection/data/address_space.h"
#include "injection/log/thread_log.h"

namespace streamcheck::injection {

class HostMemory {
 public:
  explicit HostMemory(AddressSpace& memory);

  // A call has issued work with these operands. `uploads` and `downloads` are false where its name
  // says that it does not.
  struct Issue {
    const OperandRows& operands;
    std::uint32_t correlation = 0;
    bool uploads = false;
    bool downloads = false;
  };
  void issued(const Issue& issue, ThreadLog& log);
  // A wait has returned. `time` lies within it.
  void waited(Ns time, ThreadLog& log);

  // Before memory is given back, since its addresses may then be anyone's. `log` may be null.
  void forget(Int address, Int bytes, ThreadLog* log);
  void forget_all(ThreadLog* log);

 private:
  struct Watch {
    Int address = 0;  // whole pages
    Int bytes = 0;
    Int touches = 0;
    bool reported = false;  // since the last wait
    bool ended = false;
    bool downloaded = false;  // since the last wait
    Ns unawaited_since = 0;   // of that download, until a touch is seen

    bool is_open() const { return !ended && (!reported || unawaited_since != 0); }
  };
  struct Hashed {
    std::uint32_t correlation = 0;
    Int address = 0;
    Int bytes = 0;
    Int on_device = 0;  // the copy's other end
  };
  struct Contents {
    Int sample = 0;
    Int hash = 0;
    Int credit = 0;   // how many more times it is hashed whole
    Int changes = 0;  // in a row, that only the whole showed
  };

  bool is_shared_mapping(const AllocationRow& allocation);
  std::optional<bool> any_present(const Watch& watch) const;
  bool hide(const Watch& watch) const;
  // Null if the pages cannot be watched.
  Watch* watch(Int address, Int bytes, ThreadLog& log);
  void note_download(Watch& watch, ThreadLog& log);
  void end(Watch& watch, ThreadLog& log);
  void look(ThreadLog& log);
  std::optional<Int> hash_sample(const Hashed& range);
  std::optional<Int> hash_whole(const Hashed& range);
  void hash(const Hashed& range, ThreadLog& log);
  void hide_again(ThreadLog& log);

  AddressSpace& memory_;
  std::uint64_t key_;
  Int page_;
  std::mutex mutex_;
  std::list<Watch> watches_;      // the one that was used last comes first
  std::map<Int, bool> mappings_;  // whether an allocation can be watched, by its address
  std::vector<Hashed> unhashed_;
  std::map<std::pair<Int, Int>, Contents> contents_;  // by address on the device, and size
  std::vector<char> piece_;
  Ns last_wait_ = 0;
};

}  // namespace streamcheck::injection

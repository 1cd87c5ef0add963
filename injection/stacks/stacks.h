#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "injection/log/thread_log.h"
#include "injection/stacks/native_stack.h"
#include "injection/stacks/python_stack.h"
#include "trace/format/writer.h"

namespace streamcheck::injection {

// Gives each distinct call stack a number. Of native frames only addresses are kept; their names
// are found after the run.
class Stacks {
 public:
  Stacks();

  // The number of the calling thread's stack, or 0 if there are too many to keep. A launch gives
  // its kernel's name, which is all that a kernel that never ends leaves behind.
  std::uint32_t capture(ThreadLog& log, const char* kernel = nullptr);
  // Another library may now lie at the addresses of one that was unloaded.
  void notice_unloads() { unloads_ = count_unloads(); }
  // Writes the stacks that are new since the last call. For the writer thread.
  void write_new(TraceWriter& writer);
  // A new file needs those of earlier ones too: threads go on using their numbers.
  void begin_file();

  // For the sampler, whose frames are in the same binaries.
  Int number_of(const LoadedModule& module);
  const PythonStack& python() const { return python_; }
  const std::string& interpreter_path() const { return interpreter_path_; }

 private:
  struct Stack {
    std::uint32_t number = 0;
    std::vector<FrameRow> native{};
    std::vector<PythonFrame> python{};
    std::string kernel{};
  };
  struct Pending {
    std::vector<Stack> stacks;
    std::vector<std::pair<Int, LoadedModule>> modules;
    Int lost = 0;
  };

  std::uint64_t identify(std::uint64_t native, const char* kernel) const;
  std::uint32_t unwind(void* const* first, bool cached, const char* kernel, ThreadLog& log);
  std::uint32_t find(std::uint64_t identity);
  std::uint32_t add(std::uint64_t identity, std::span<void* const> addresses, const char* kernel);
  Int add_module(const LoadedModule& module);
  void write(const Stack& stack, TraceWriter& writer);

  Unwinder unwinder_;
  PythonStack python_;
  std::string interpreter_path_;
  std::atomic<std::uint64_t> unloads_{0};
  // The writer thread's alone.
  std::vector<std::string> said_;
  Pending known_to_writer_;
  std::size_t stacks_written_ = 0;
  std::size_t modules_written_ = 0;

  std::mutex mutex_;
  tsl::robin_map<std::uint64_t, std::uint32_t> known_;
  std::map<std::pair<std::string, std::string>, Int> modules_;  // by path and build id
  Pending pending_;
};

}  // namespace streamcheck::injection

#pragma once

#include <array>
#include <cstdint>
#include <tuple>

#include "injection/calls/call_clock.h"
#include "injection/calls/graph_nodes.h"

namespace streamcheck::injection {

// What the callbacks remember about one of the program's threads. Plain data, so that it is still
// there during a thread's and the program's destructors.
struct ThreadState {
  std::uint32_t window = 0;  // that its last call began in
  // The call that it is in, or 0. One that began before its callback was on can be seen to end.
  CUpti_CallbackId open = 0;
  ThreadLog* log = nullptr;  // of that call; null if it began between windows
  CallClock<> clock{};
  Ns start = 0;
  std::uint32_t stack = 0;
  std::uint32_t per_thread_stream = 0;
  GraphNodes nodes{};
  // The last stream that was looked up, since asking CUPTI takes a lock.
  std::tuple<CUstream, bool, std::uint32_t, std::uint32_t> asked{};
  std::uint32_t answer = 0;
  // What a polling loop has already seen finished. Seeing it again does not end the loop.
  std::array<std::uint64_t, 8> finished{};
  std::size_t finished_count = 0;
};

}  // namespace streamcheck::injection

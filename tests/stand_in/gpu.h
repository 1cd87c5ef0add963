#pragma once

// The state of the stand-in's GPU, which its driver's files share.

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tests/stand_in/tracing.h"

// NOLINTBEGIN(readability-identifier-naming): the names behind CUDA's handles
struct CUstream_st {
  std::uint32_t id = 0;
  bool non_blocking = false;
  stand_in::Time free_at = 0;
};
struct CUevent_st {
  stand_in::Time time = 0;
};
struct CUfunc_st {
  std::string name;
  std::vector<std::size_t> parameter_sizes{};
};
struct CUmod_st {
  std::string ptx;
};
// NOLINTEND(readability-identifier-naming)

namespace stand_in {

inline constexpr Time kLatency = 3 * kMicrosecond;

struct Gpu {
  std::mutex mutex;
  CUstream_st legacy{.id = kNullStream};
  std::deque<CUstream_st> streams;
  std::deque<CUevent_st> events;
  std::deque<CUmod_st> modules;
  std::deque<CUfunc_st> functions;
  std::map<const void*, std::size_t, std::greater<>> pinned;  // sizes
  std::map<const void*, std::size_t, std::greater<>> registered;
  std::atomic<bool> has_context{false};
  std::atomic<CUresult> sticky_error{CUDA_SUCCESS};
};

Gpu& gpu();

CUstream_st& resolve(CUstream stream);
// When all that `stream` must wait for has ended. The caller holds the lock.
Time drained_at(const CUstream_st& stream);
Time idle_at();
CUresult wait_until(Time time);

template <class Record>
Record schedule(CUpti_ActivityKind kind, const Traced& call, CUstream handle, Time length) {
  const std::scoped_lock lock(gpu().mutex);
  CUstream_st& stream = resolve(handle);
  Record record{};
  record.kind = kind;
  record.correlationId = call.correlation();
  record.contextId = kContext;
  record.streamId = stream.id;
  if constexpr (requires { record.channelID; }) record.channelID = stream.id;
  record.start = std::max(now(), drained_at(stream)) + kLatency;
  record.end = stream.free_at = record.start + length;
  return record;
}

}  // namespace stand_in

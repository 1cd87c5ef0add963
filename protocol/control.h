#pragma once

// What the command and the recorder agree on for capture windows and for `attach`.
//
// A recorder that can be attached to keeps a ControlPage in an anonymous file, which the command
// opens as /proc/PID/fd/N. The kernel allows that only to the same user and to root. A socket or a
// file would have a name that another user could take first; this has none, and is gone with the
// process.

#include <array>
#include <atomic>

#include <cstdint>
#include <string_view>

#include "base/ids.h"

namespace streamcheck {

// Times are whole nanoseconds, and sizes bytes.
inline constexpr const char* kArmedVariable = "STREAMCHECK_ARMED";
inline constexpr const char* kNotBeforeVariable = "STREAMCHECK_NOT_BEFORE";  // since 1970
inline constexpr const char* kDurationVariable = "STREAMCHECK_DURATION";
inline constexpr const char* kCaptureRangeVariable = "STREAMCHECK_CAPTURE_RANGE";
inline constexpr const char* kNvtxCaptureVariable = "STREAMCHECK_NVTX_CAPTURE";
inline constexpr const char* kMaxSizeVariable = "STREAMCHECK_MAX_SIZE";
inline constexpr const char* kMigrationsVariable = "STREAMCHECK_MIGRATIONS";
inline constexpr const char* kSamplesVariable = "STREAMCHECK_SAMPLES";      // "0" leaves them out
inline constexpr const char* kAddressesVariable = "STREAMCHECK_ADDRESSES";  // "0" leaves them out
inline constexpr const char* kDataVariable = "STREAMCHECK_DATA";
inline constexpr const char* kGraphsVariable = "STREAMCHECK_GRAPHS";  // "whole" leaves nodes out

inline constexpr const char* kKeepPoolsVariable = "STREAMCHECK_KEEP_POOLS";

// Loaded by a path with this in it, the recorder takes itself to be in an unprepared process.
inline constexpr std::string_view kUnpreparedMark = "/./././";

inline constexpr const char* kControlName = "streamcheck-control-1";

struct ControlPage {
  enum class State : std::uint32_t { kOpen, kClosed, kFailed };

  // The command fills in `output` and `wanted_until`, and then raises `request`. It keeps pushing
  // `wanted_until` ahead, so the window closes by itself if the command dies.
  std::array<char, 4096> output;
  std::atomic<Ns> wanted_until;
  std::atomic<std::uint32_t> request;

  // The recorder sets `state`, and then `answered` to the request that this is about.
  std::array<char, 512> error;
  std::atomic<State> state;
  std::atomic<std::uint32_t> answered;
};

}  // namespace streamcheck

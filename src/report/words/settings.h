#pragma once

// The fixes that need no rebuild. A setting keeps a program's meaning.

#include <algorithm>
#include <array>
#include <string_view>

#include "protocol/control.h"

namespace streamcheck {

struct Setting {
  std::string_view cause;
  std::string_view variable;
  std::string_view value;
};

inline constexpr std::array kSettings{
    Setting{"lazy-loading", "CUDA_MODULE_LOADING", "EAGER"},
    Setting{"shared-connection", "CUDA_DEVICE_MAX_CONNECTIONS", "32"},
    Setting{"launch-queue-full", "CUDA_SCALE_LAUNCH_QUEUES", "4x"},
    Setting{"launch-blocking", "CUDA_LAUNCH_BLOCKING", "0"},
    Setting{"pool-release", kKeepPoolsVariable, "1"}};

// The causes whose calls the library of `try` can change.
inline constexpr auto kIntervenedCauses =
    std::to_array<std::string_view>({"alloc-in-loop", "blocking-copy", "host-sync", "null-stream",
                                     "pageable-memory", "pinning-in-loop", "stream-priority"});

// Null if the cause has none.
inline const Setting* setting_for(std::string_view cause) {
  const auto* found = std::ranges::find(kSettings, cause, &Setting::cause);
  return found != kSettings.end() ? found : nullptr;
}

}  // namespace streamcheck

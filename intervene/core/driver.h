#pragma once

// The library's own way to the driver, past its hooks.

#include <cuda.h>

#include <cstdint>
#include <memory>

namespace streamcheck::intervene {

// The C library's dlsym.
void* real_dlsym(void* handle, const char* name);
// Null if the driver is not loaded, or lacks it.
void* driver_symbol(const char* name);

// `DRIVER(cuMemFree)(address)`. The second level lets cuda.h add the version to the name.
#define DRIVER(function) DRIVER_BY_FULL_NAME(function)
#define DRIVER_BY_FULL_NAME(function)                                                            \
  [] {                                                                                           \
    static const auto found = reinterpret_cast<decltype(&(function))>(driver_symbol(#function)); \
    return found;                                                                                \
  }()

// Set while a thread is in a hook. What the driver calls meanwhile passes through.
extern constinit thread_local bool in_hook [[gnu::tls_model("initial-exec")]];

// A thread that has not may be the one on which the driver calls host functions.
extern constinit thread_local bool has_called_cuda [[gnu::tls_model("initial-exec")]];

class HookScope {
 public:
  HookScope() : nested_(in_hook) { in_hook = true; }
  ~HookScope() { in_hook = nested_; }
  HookScope(const HookScope&) = delete;
  HookScope& operator=(const HookScope&) = delete;
  bool nested() const { return nested_; }

 private:
  bool nested_;
};

CUcontext current_context();

class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_;
};

// The work that a stream of the current context holds now. Null if no event could be recorded.
using Event = std::shared_ptr<CUevent_st>;
Event record_event(CUstream stream);
bool has_happened(const Event& event);

enum class Memory : std::uint8_t { kPageable, kPinned, kDevice };
// Managed memory counts as the device's.
Memory memory_at(const void* address);

// The program may call CUDA from its exit handlers, so nothing of ours is ever destroyed.
template <class State>
State& the() {
  static auto* const state = new State;
  return *state;
}

}  // namespace streamcheck::intervene

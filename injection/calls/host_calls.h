#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "injection/calls/call_arguments.h"
#include "injection/calls/thread_state.h"
#include "injection/data/data.h"
#include "injection/log/thread_log.h"
#include "injection/log/trace_clock.h"
#include "injection/log/window_edges.h"
#include "injection/stacks/stacks.h"
#include "injection/support/cupti_library.h"

namespace streamcheck::injection {

// Turns CUPTI's callbacks into records. It listens to the driver API alone, which sees runtime and
// driver programs alike. Callbacks run on the program's threads.
class HostCalls {
 public:
  // Without `traces_nodes`, nothing is logged about the inside of a graph.
  // `flush` is called before a context is destroyed, which would take its records with it.
  // `on_profiler_call`, if any, is told of cudaProfilerStart and Stop, also between windows.
  HostCalls(const Cupti& cupti, bool traces_nodes, std::function<void()> flush,
            std::function<void(bool on)> on_profiler_call);

  // Becomes CUPTI's one subscriber, or throws. The object must then never be destroyed.
  // It turns on only the callbacks that keep track of memory, code and features, since even one
  // that returns at once slows a launch.
  void subscribe();
  // Turns on the others, or throws. For before CUPTI's records are first turned on. None is ever
  // turned off again, since that can ruin later windows (see docs/cupti.md).
  void hear_all_calls();
  // Calls that begin while this is on are recorded.
  void listen(bool on);
  Stacks& stacks() { return stacks_; }

  // For the writer thread.
  void write(const Batch& batch, const TraceClock& clock, WindowEdges& edges, TraceWriter& writer);
  void begin_file();
  void write_stacks(TraceWriter& writer) { stacks_.write_new(writer); }

 private:
  struct Api {
    std::string name;  // empty if we do not listen to it
    CallKind kind{};
    ArgumentReader read_arguments = nullptr;
    bool per_thread = false;
    bool ends_streams = false;
    std::optional<Feature> feature{};
    bool instantiates_graph = false;
    bool unloads_code = false;
    MemoryUse memory{};
    bool always_matters = false;  // outside windows too
  };

  void enable_call(CUpti_CallbackId id);

  static void CUPTIAPI on_callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                   const void* data);
  void on_call(CUpti_CallbackId id, const CUpti_CallbackData& data);
  void on_entry(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadState& state);
  void on_exit(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadState& state);
  void on_resource(CUpti_CallbackId id, const void* data);
  void enter(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadState& state);
  void leave(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadState& state);
  void note_data(const Api& api, const CUpti_CallbackData& data, CallRecord& call,
                 ThreadState& state);
  void note_stream(CUstream stream, const Api& api, const CUpti_CallbackData& data,
                   CallRecord& call, ThreadState& state) const;
  Int write_api(std::uint16_t id, TraceWriter& writer);

  const Cupti& cupti_;
  const bool traces_nodes_;
  std::function<void()> flush_;
  std::function<void(bool)> on_profiler_call_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::atomic<std::uint32_t> window_{0};  // 0 between windows
  std::uint32_t windows_ = 0;
  bool hears_all_calls_ = false;
  std::vector<Api> apis_;  // by callback id; constant once subscribed
  std::vector<bool> api_written_;
  Stacks stacks_;
  std::unique_ptr<Data> data_;  // null if addresses are not wanted
  // Rises when a handle may come to stand for another stream.
  std::atomic<std::uint32_t> stream_epoch_{1};
};

}  // namespace streamcheck::injection

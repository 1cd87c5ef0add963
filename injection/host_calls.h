#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "injection/call_arguments.h"
#include "injection/cupti_library.h"
#include "injection/stacks.h"
#include "injection/thread_log.h"

namespace streamcheck::injection {

// Turns CUPTI's callbacks into records. It listens to the driver API alone, which sees runtime and
// driver programs alike. Callbacks run on the program's threads and make no CUDA call.
class HostCalls {
 public:
  // `flush` is called before a context is destroyed, which would take its records with it.
  // `on_profiler_call`, if any, is told of cudaProfilerStart and Stop, also while not listening.
  HostCalls(const Cupti& cupti, std::function<void()> flush,
            std::function<void(bool on)> on_profiler_call);

  // Becomes CUPTI's one subscriber, or throws. The object must then never be destroyed.
  void subscribe();
  void listen(bool on);

  // For the writer thread. `origin` is the trace's time zero.
  void write(const Batch& batch, Ns origin, TraceWriter& writer);
  void begin_file();
  void write_stacks(TraceWriter& writer) { stacks_.write_new(writer); }

 private:
  struct Api {
    std::string name;  // empty if we do not listen to it
    CallKind kind{};
    ArgumentReader read_arguments = nullptr;
    bool per_thread = false;
    bool ends_streams = false;
  };

  static void CUPTIAPI on_callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                   const void* data);
  void enter(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadLog& log);
  void leave(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadLog& log);
  void note_stream(CUstream stream, const Api& api, const CUpti_CallbackData& data,
                   CallRecord& call, ThreadLog& log) const;
  Int write_api(std::uint16_t id, TraceWriter& writer);
  void note_graph(CUpti_CallbackId id, const CUpti_GraphData& graph, ThreadLog& log) const;

  const Cupti& cupti_;
  std::function<void()> flush_;
  std::function<void(bool)> on_profiler_call_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::atomic<std::uint32_t> window_{0};  // rises each time that listening begins
  std::vector<Api> apis_;                 // by callback id; constant once subscribed
  std::vector<bool> api_written_;
  Stacks stacks_;
  // Rises when a handle may come to stand for another stream.
  std::atomic<std::uint32_t> stream_epoch_{1};
};

}  // namespace streamcheck::injection

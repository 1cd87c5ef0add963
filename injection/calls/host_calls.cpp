#include "injection/calls/host_calls.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "injection/calls/resources.h"
#include "injection/log/process_facts.h"
#include "injection/support/guarded.h"
#include "protocol/control.h"
#include "trace/cuda/cuda_api.h"

#define HAS_STATE_DOMAIN (CUPTI_API_VERSION >= 20)  // since CUDA 12.2

namespace streamcheck::injection {
namespace {

// Calls are found by name, so that a newer CUPTI's are too. CUDA 13 has some 800 ids.
constexpr CUpti_CallbackId kMaxCallbackId = 2048;

constexpr CUpti_CallbackId kProfilerStart = CUPTI_DRIVER_TRACE_CBID_cuProfilerStart;
constexpr CUpti_CallbackId kProfilerStop = CUPTI_DRIVER_TRACE_CBID_cuProfilerStop;

bool is_profiler_call(CUpti_CallbackId id) { return id == kProfilerStart || id == kProfilerStop; }

CUresult result_of(const CUpti_CallbackData& call) {
  const auto* result = static_cast<const CUresult*>(call.functionReturnValue);
  return result != nullptr ? *result : CUDA_SUCCESS;
}

// Finding it takes a call into the loader, so a callback does that once and passes it on.
constinit thread_local ThreadState this_thread_state;

// Whether this is news, as opposed to a loop over several streams or events coming round again.
bool newly_finished(const CallRecord& query, ThreadState& state) {
  if (query.result == kNotReady) return false;
  const std::uint64_t target = query.event != 0 ? query.event : query.stream;
  if (std::ranges::find(state.finished, target) != state.finished.end()) return false;
  state.finished[state.finished_count++ % state.finished.size()] = target;
  return true;
}

bool may_wait(CallKind kind) {
  using enum CallKind;
  return is_sync(kind) || is_query(kind) || kind == kCopy || kind == kFree || kind == kUnpin;
}

MaybeInt unless_zero(std::uint64_t value) {
  return value == 0 ? std::nullopt : MaybeInt(static_cast<Int>(value));
}

}  // namespace

HostCalls::HostCalls(const Cupti& cupti, bool traces_nodes, std::function<void()> flush,
                     std::function<void(bool)> on_profiler_call)
    : cupti_(cupti),
      traces_nodes_(traces_nodes),
      flush_(std::move(flush)),
      on_profiler_call_(std::move(on_profiler_call)),
      apis_(kMaxCallbackId),
      api_written_(kMaxCallbackId) {
  if (environment_variable(kAddressesVariable) != "0")
    data_ = std::make_unique<Data>(/*deep=*/environment_variable(kDataVariable) == "1");
  for (CUpti_CallbackId id = 1; id < kMaxCallbackId; ++id) {
    const char* name = nullptr;
    if (cupti.get_callback_name(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS ||
        name == nullptr) {
      continue;
    }
    if (const auto kind = classify_api(name)) {
      const std::string_view plain = plain_api_name(name);
      Api& api = apis_[id];
      api = {.name = name,
             .kind = *kind,
             .read_arguments = argument_reader(name),
             .per_thread = is_per_thread_variant(name),
             .ends_streams = *kind == CallKind::kContextDestroy || plain == "cuStreamDestroy",
             .feature = feature_of_api(name),
             .instantiates_graph = plain.starts_with("cuGraphInstantiateWith"),
             .unloads_code = plain.ends_with("Unload"),
             .memory = data_ ? MemoryUse::of(name) : MemoryUse()};
      api.always_matters = api.feature || api.instantiates_graph || api.unloads_code ||
                           api.kind == CallKind::kContextDestroy ||
                           api.memory.readers.allocated != nullptr ||
                           api.memory.readers.released != nullptr;
    }
  }
}

void HostCalls::subscribe() {
  cupti_.check(cupti_.subscribe(&subscriber_, on_callback, this), "cuptiSubscribe");
#if HAS_STATE_DOMAIN
  // We can do without this, and the CUPTI that was loaded may be older than its headers here.
  cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
#endif
  for (const CUpti_CallbackId id : kResourceCallbacks)
    cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  for (CUpti_CallbackId id = 0; id < apis_.size(); ++id) {
    if (apis_[id].always_matters || (on_profiler_call_ && is_profiler_call(id))) enable_call(id);
  }
}

void HostCalls::hear_all_calls() {
  if (hears_all_calls_) return;
  cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE,
                         CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
  if (traces_nodes_) {
    for (const CUpti_CallbackId id : kLinkCallbacks)
      cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  for (CUpti_CallbackId id = 0; id < apis_.size(); ++id) {
    if (!apis_[id].name.empty() && !apis_[id].always_matters) enable_call(id);
  }
  hears_all_calls_ = true;
}

void HostCalls::enable_call(CUpti_CallbackId id) {
  cupti_.check(cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API, id),
               "cuptiEnableCallback");
}

void HostCalls::listen(bool on) {
  if (on) stacks_.notice_unloads();
  window_ = on ? ++windows_ : 0;
  if (on && data_) data_->open_window(*ThreadLog::current());
}

void HostCalls::on_callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                            const void* data) {
  guarded([&] {
    auto& calls = *static_cast<HostCalls*>(self);
    // Outside a window no thread gets a log: there may be no writer yet to free it.
    if (ThreadLog::in_forked_child()) return;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < calls.apis_.size()) {
      calls.on_call(id, *static_cast<const CUpti_CallbackData*>(data));
    } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      calls.on_resource(id, data);
#if HAS_STATE_DOMAIN
    } else if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR) {
      cupti_has_stopped = true;
      const char* why = static_cast<const CUpti_StateData*>(data)->notification.message;
      ThreadLog::current()->add(
          Problem{std::string("CUPTI stopped: ") + (why != nullptr ? why : "fatal error")});
#endif
    }
  });
}

void HostCalls::on_resource(CUpti_CallbackId id, const void* data) {
  ThreadLog* log = window_ != 0 ? ThreadLog::current() : nullptr;
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
    this_thread_state.nodes.note_made(data);
  } else if (std::ranges::find(kLinkCallbacks, id) != kLinkCallbacks.end()) {
    if (log != nullptr) this_thread_state.nodes.note_link(cupti_, id, data, *log);
  } else if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    if (data_) data_->notice_unload();
  } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
    if (data_) data_->losing_context(log);
  } else {
    note_resource(cupti_, id, data);
  }
}

void HostCalls::on_call(CUpti_CallbackId id, const CUpti_CallbackData& data) {
  ThreadState& state = this_thread_state;
  if (is_profiler_call(id)) {
    if (data.callbackSite == CUPTI_API_EXIT && on_profiler_call_)
      on_profiler_call_(id == kProfilerStart);
  } else if (data.callbackSite == CUPTI_API_ENTER) {
    on_entry(id, data, state);
  } else if (state.open == id) {
    state.open = 0;
    on_exit(id, data, state);
  }
}

void HostCalls::on_entry(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadState& state) {
  if (state.open != 0) return;  // the driver can call its own API
  const Api& api = apis_[id];
  const std::uint32_t window = window_;
  // What a thread remembers is about one file.
  if (state.window != window) state = {.window = window};
  if (window == 0 && !api.always_matters) return;
  state.open = id;
  if (api.kind == CallKind::kContextDestroy) flush_();
  state.log = window != 0 ? ThreadLog::current() : nullptr;
  if (api.unloads_code && data_) data_->notice_unload();
  if (const auto released = api.memory.readers.released)
    data_->releasing(released(data.functionParams), state.log);
  if (state.log != nullptr) enter(id, data, state);
}

void HostCalls::on_exit(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadState& state) {
  const Api& api = apis_[id];
  if (state.log != nullptr) leave(id, data, state);
  if (result_of(data) != CUDA_SUCCESS) return;
  if (const auto allocated = api.memory.readers.allocated) {
    data_->allocated(allocated(data.functionParams), {.start = state.start, .stack = state.stack},
                     window_ != 0 ? ThreadLog::current() : nullptr);
  }
  if (api.feature) remember_feature(*api.feature);
  if (api.instantiates_graph && api.read_arguments != nullptr &&
      api.read_arguments(data.functionParams).for_device_launch)
    remember_feature(Feature::kDeviceGraphLaunch);
}

void HostCalls::enter(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadState& state) {
  ThreadLog& log = *state.log;
  const CallKind kind = apis_[id].kind;
  if (apis_[id].ends_streams) ++stream_epoch_;
  // A library with kernels announces itself this way.
  if (kind == CallKind::kModuleLoad) stacks_.notice_unloads();
  // Most calls of these kinds are dropped or folded, so their stacks wait until that is known.
  const bool deferred = kind == CallKind::kOther || is_query(kind);
  state.stack =
      deferred ? 0 : stacks_.capture(log, kind == CallKind::kLaunch ? data.symbolName : nullptr);
  state.nodes.begin_call(kind == CallKind::kLaunch);
  state.start = state.clock.now();
  log.enter(state.start, static_cast<std::uint16_t>(id), state.stack);
}

void HostCalls::leave(CUpti_CallbackId id, const CUpti_CallbackData& data, ThreadState& state) {
  ThreadLog& log = *state.log;
  log.leave();
  const Api& api = apis_[id];
  CallRecord call{.start = state.start,
                  .end = state.clock.now(),
                  .stack = state.stack,
                  .context = data.context != nullptr ? data.contextUid : 0,
                  .correlation = data.correlationId,
                  .api = static_cast<std::uint16_t>(id),
                  .result = static_cast<std::uint16_t>(result_of(data))};
  if (data_ && call.result == 0) note_data(api, data, call, state);
  if (api.kind == CallKind::kOther) {
    if (call.end - call.start < kSlowOtherCall) return;
    call.stack = stacks_.capture(log);
  }
  // After a failure the arguments may be what failed, and CUPTI must not be given a bad handle.
  if (api.read_arguments != nullptr && (call.result == 0 || call.result == kNotReady)) {
    const Arguments arguments = api.read_arguments(data.functionParams);
    call.event = reinterpret_cast<std::uintptr_t>(arguments.event);
    call.bytes = arguments.bytes;
    if (arguments.stream) note_stream(*arguments.stream, api, data, call, state);
  }
  if (is_query(api.kind)) {
    if (!log.polling()) call.stack = stacks_.capture(log);
    log.add_query(call, newly_finished(call, state));
  } else {
    state.finished = {};
    log.add(call);
  }
}

void HostCalls::note_data(const Api& api, const CUpti_CallbackData& data, CallRecord& call,
                          ThreadState& state) {
  ThreadLog& log = *state.log;
  CUgraphNode node = nullptr;
  if (api.memory.has_operands()) {
    node = state.nodes.made();
    call.operands = data_->issued(api.memory, data, node != nullptr, state.window, log);
  } else if (api.memory.readers.changed_node != nullptr) {
    node = api.memory.readers.changed_node(data.functionParams);
  }
  if (const MaybeInt id =
          node != nullptr && traces_nodes_ ? state.nodes.id_of(cupti_, node) : std::nullopt) {
    log.add(
        GraphNodeRow{.node = *id,
                     .operands = unless_zero(call.operands),
                     .stack = unless_zero(call.stack != 0 ? call.stack : stacks_.capture(log))});
  }
  if (may_wait(api.kind)) data_->waited(call, log);
}

void HostCalls::note_stream(CUstream stream, const Api& api, const CUpti_CallbackData& data,
                            CallRecord& call, ThreadState& state) const {
  const bool per_thread = stream == CU_STREAM_PER_THREAD || (stream == nullptr && api.per_thread);
  const bool is_default = per_thread || stream == nullptr || stream == CU_STREAM_LEGACY;
  const std::tuple question(stream, per_thread, call.context,
                            stream_epoch_.load(std::memory_order_relaxed));
  if (question == state.asked) {
    call.stream = state.answer;
    return;
  }
  // A stream of its own may belong to another context than the current one.
  if (cupti_.get_stream_id(is_default ? data.context : nullptr, stream, per_thread ? 1 : 0,
                           &call.stream) != CUPTI_SUCCESS) {
    call.stream = 0;
  } else if (per_thread && std::exchange(state.per_thread_stream, call.stream) != call.stream) {
    state.log->add(
        StreamRow{.context = call.context, .stream = call.stream, .kind = StreamKind::kPerThread});
  }
  state.asked = question;
  state.answer = call.stream;
}

void HostCalls::begin_file() {
  api_written_.assign(api_written_.size(), false);
  stacks_.begin_file();
}

Int HostCalls::write_api(std::uint16_t id, TraceWriter& writer) {
  if (!api_written_[id])
    writer.add(ApiRow{.api = id, .name = apis_[id].name, .kind = apis_[id].kind});
  api_written_[id] = true;
  return id;
}

void HostCalls::write(const Batch& batch, const TraceClock& clock, WindowEdges& edges,
                      TraceWriter& writer) {
  // A program that is running well is always in some call.
  constexpr Ns kStuck = 50 * kMillisecond;
  if (const auto& open = batch.open; open && clock.length(open->start, open->end) >= kStuck) {
    writer.add(OpenCallRow{.thread = batch.thread,
                           .start = clock(open->start),
                           .duration = clock.length(open->start, open->end),
                           .api = write_api(open->api, writer),
                           .stack = unless_zero(open->stack)});
  }
  for (const CallRecord& call : batch.calls) {
    const Ns start = clock(call.start);
    if (edges.span().opens_after(start)) continue;  // it began in an earlier window
    edges.note_call(batch.thread, call.correlation);
    writer.add(CallRow{.thread = batch.thread,
                       .correlation = call.correlation,
                       .start = start,
                       .duration = clock.length(call.start, call.end),
                       .api = write_api(call.api, writer),
                       .stack = unless_zero(call.stack),
                       .context = unless_zero(call.context),
                       .stream = unless_zero(call.stream),
                       .event = unless_zero(call.event),
                       .bytes = unless_zero(call.bytes),
                       .result = call.result,
                       .repeats = call.repeats,
                       .operands = unless_zero(call.operands)});
  }
}

}  // namespace streamcheck::injection

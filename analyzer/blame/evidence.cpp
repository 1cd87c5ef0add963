#include "analyzer/blame/evidence.h"

#include "trace/cuda/cuda_api.h"
#include "trace/cuda/demangle.h"

namespace streamcheck {

StreamFact stream_fact(const Trace& trace, StreamId id) {
  const Stream& stream = trace.streams[id];
  StreamFact fact{stream.number, stream.kind == StreamKind::kLegacy, stream.name};
  const Context& context = trace.contexts[stream.context];
  if (trace.processes.size() > 1) {
    const Process& process = trace.processes[context.process];
    fact.owner = process.rank ? StreamFact::Owner::kRank : StreamFact::Owner::kPid;
    fact.owner_number = process.rank.value_or(process.pid);
  } else if (trace.devices.size() > 1 && context.device) {
    fact.owner = StreamFact::Owner::kGpu;
    fact.owner_number = trace.devices[context.device].number;
  }
  return fact;
}

WorkFact work_fact(const Model& model, WorkId id) {
  const Trace& trace = model.trace();
  const Work& work = model.program.work[id];
  const Operation& op = model.program.op(id);
  return {.id = id,
          .kind = op.kind,
          .direction = op.direction,
          .bytes = op.bytes,
          .kernel = op.shape ? short_kernel_name(trace.names[trace.shapes[op.shape].name]) : "",
          .stream = stream_fact(trace, op.stream),
          .issued = model.program.folded.whole_time(model.program.calls[work.call].start),
          .start = model.program.folded.whole_time(work.start)};
}

CallFact call_fact(const Model& model, HostCallId id) {
  const HostCall& call = model.program.calls[id];
  return {id, std::string(call_name(model, id)), model.program.folded.whole_time(call.start),
          call.end - call.start};
}

HeldWork held_work(const Model& model, WorkId id) {
  const Constraint& last = model.observed.last[id];
  HeldWork held{.work = work_fact(model, id), .reason = last.reason};
  if (!last.work) return held;
  held.awaited = work_fact(model, last.work);
  if (last.reason != Reason::kBarrier) return held;
  if (model.program.calls[last.via].work_count == 0) held.through = call_fact(model, last.via);
  const Constraint& before = model.observed.last[last.work];
  if (model.program.work[last.work].call == last.via && before.reason == Reason::kBarrier &&
      before.work)
    held.awaited_in_turn = work_fact(model, before.work);
  return held;
}

HeldThread held_thread(const Model& model, HostCallId id) {
  const HostCall& call = model.program.calls[id];
  HeldThread held{.call = call_fact(model, id), .blocked = call.blocked()};
  if (const WorkId awaited = model.observed.calls.get(id).work; awaited && held.blocked > 0)
    held.awaited = work_fact(model, awaited);
  if (const WorkId next = next_work(model, HostCallId(id.value + std::size_t{1}), call.thread))
    held.next = work_fact(model, next);
  return held;
}

SiteId site_of(const Model& model, WorkId id) {
  const Table<GraphNodeId, SiteId>& captured = model.trace().memory.node_sites;
  const GraphNodeId node = model.program.op(id).graph_node;
  if (node && !captured.empty() && captured[node]) return captured[node];
  return model.program.label(model.program.calls[model.program.work[id].call]).site;
}

std::string_view call_name(const Model& model, HostCallId id) {
  const HostCall& call = model.program.calls[id];
  const Site* site = site_of(model, call);
  if (site != nullptr && !site->api.empty()) return site->api;
  return call.label ? plain_api_name(model.trace().names[model.program.label(call).name]) : "";
}

std::string short_kernel_name(std::string_view signature) {
  constexpr std::size_t kLongest = 48;
  std::string name = bare_function_name(signature);
  if (const std::size_t scope = name.rfind("::"); scope != std::string::npos)
    name.erase(0, scope + 2);
  return name.size() > kLongest ? name.substr(0, kLongest - 3) + "..." : name;
}

WorkId next_work(const Model& model, HostCallId from, ThreadId thread) {
  for (std::size_t i = from.value; i < model.program.calls.size(); ++i) {
    const HostCall& call = model.program.calls[HostCallId(i)];
    if (call.thread == thread && call.work_count > 0) return call.first_work;
  }
  return {};
}

}  // namespace streamcheck

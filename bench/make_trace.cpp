// Makes the analysis benchmark's traces.
//   make_trace SHAPE KERNELS OUT   a synthetic program that stresses one dimension
//   make_trace convert IN OUT      any trace, in streamcheck's own format

#include <iostream>
#include <string>
#include <vector>

#include "trace/format/writer.h"
#include "trace/import/load.h"

namespace streamcheck {
namespace {

constexpr Int kLegacy = 1;
constexpr Ns kLaunchPeriod = 5 * kMicrosecond;
constexpr Int kBuffer = Int{1} << 20;
constexpr Ns kKernel = 20 * kMicrosecond;

struct Shaping {
  Int streams = 4;
  Int threads = 1;
  Int sites = 1;
  bool event_waits = false;
  bool null_stream = false;
  Int buffers = 0;
};

class Synthetic {
 public:
  Synthetic(TraceWriter& out, const Shaping& shaping)
      : out_(out), shaping_(shaping), free_(shaping.streams + kLegacy + 1) {
    out.add(ProcessRow{.command = "synthetic", .cupti_version = 1, .complete = 1});
    out.add(DeviceRow{0, 0, "Synthetic GPU", "", 9, 0, 132, 64, 32, 65536, 65536, 2});
    out.add(ShapeRow{.name = "kernel(int const*, int const*, int*)", .grid_x = 1, .block_x = 32});
    out.add(ModuleRow{.path = "synthetic"});
    for (const CallKind kind : {CallKind::kLaunch, CallKind::kEventRecord, CallKind::kStreamWait,
                                CallKind::kStreamSync}) {
      out.add(ApiRow{0, static_cast<Int>(kind), spelling(kind), kind});
    }
    for (Int stream = kLegacy; stream < std::ssize(free_); ++stream)
      out.add(
          StreamRow{0, 1, stream, stream == kLegacy ? StreamKind::kLegacy : StreamKind::kBlocking});
    for (Int site = 0; site < shaping.sites; ++site) {
      out.add(FrameRow{.stack = site, .address = site});
      out.add(SymbolRow{.address = site, .function = "main", .file = "app.cu", .line = site + 1});
    }
    if (shaping.buffers > 0) out.add(SettingRow{0, kAddressesSetting, "1"});
    // A launch writes one buffer, and reads the two that its stream wrote last.
    for (Int buffer = 0; buffer < shaping.buffers; ++buffer) {
      out.add(AllocationRow{0, 0, (buffer + 1) * kBuffer, kBuffer, MemoryKind::kDevice});
      for (Int parameter = 0; parameter < 3; ++parameter) {
        const Int used = (buffer + parameter * shaping.streams) % shaping.buffers;
        out.add(OperandRow{0, kNoAddresses + 1 + buffer, Role::kArgument, (used + 1) * kBuffer, 0,
                           parameter});
      }
    }
  }

  // Each round is a launch, and every sixteenth ends with a sync.
  void round(Int index) {
    const bool legacy = shaping_.null_stream && index % 2 == 1;
    const Int stream =
        legacy ? kLegacy : kLegacy + 1 + index / (shaping_.null_stream ? 2 : 1) % shaping_.streams;
    Ns ready = std::max(free_[stream], legacy ? last_end_ : free_[kLegacy]);
    if (shaping_.event_waits) {
      call(index, CallKind::kStreamWait, stream, 1);
      ready = std::max(ready, last_end_);
    }
    const Ns start = std::max(ready, now_ + kLaunchPeriod / 2) + 2 * kMicrosecond;
    call(index, CallKind::kLaunch, stream);
    out_.add(KernelRow{{0, correlation_, start, kKernel, 0, 1, stream, stream}});
    last_end_ = free_[stream] = start + kKernel;
    if (shaping_.event_waits) call(index, CallKind::kEventRecord, stream, 1);
    if (index % 16 == 15) call(index / 16, CallKind::kStreamSync, stream, {}, last_end_);
  }

 private:
  void call(Int index, CallKind kind, Int stream, MaybeInt event = {}, Ns until = 0) {
    const Ns length = std::max<Ns>(0, until - now_) + kLaunchPeriod / 2;
    CallRow row{0,
                index % shaping_.threads,
                ++correlation_,
                now_,
                length,
                static_cast<Int>(kind),
                index % shaping_.sites,
                1,
                stream,
                event};
    if (kind == CallKind::kLaunch && shaping_.buffers > 0)
      row.operands = kNoAddresses + 1 + index % shaping_.buffers;
    out_.add(row);
    now_ += length + kLaunchPeriod / 2;
  }

  TraceWriter& out_;
  Shaping shaping_;
  std::vector<Ns> free_;  // by stream
  Ns last_end_ = 0;
  Ns now_ = 0;
  Int correlation_ = 0;
};

// Of one process on one GPU, without graphs or stacks: what the benchmark's export has.
void convert(const Trace& trace, TraceWriter& out) {
  const auto id = [](auto value) { return value ? MaybeInt(value.value) : std::nullopt; };
  out.add(ProcessRow{.command = "converted", .cupti_version = 1, .complete = 1});
  const Device& gpu = trace.devices[DeviceId(0)];
  out.add(DeviceRow{0, 0, gpu.name, gpu.uuid, gpu.compute_major, gpu.compute_minor, gpu.sms,
                    gpu.warps_per_sm, gpu.blocks_per_sm, gpu.registers_per_sm,
                    gpu.shared_bytes_per_sm, gpu.copy_engines});
  for (const StreamId stream : trace.streams.ids())
    out.add(StreamRow{0, 1, stream.value, trace.streams[stream].kind});
  for (const ShapeId index : trace.shapes.ids()) {
    const Shape& shape = trace.shapes[index];
    out.add(ShapeRow{0, index.value, trace.names[shape.name], shape.blocks, 1, 1, shape.threads, 1,
                     1, shape.registers, shape.shared_bytes, shape.local_pool_bytes});
  }
  Table<NameId, bool> named(trace.names.size());
  for (const CallId index : trace.calls.ids()) {
    const Call& call = trace.calls[index];
    if (!named[call.name]) out.add(ApiRow{0, call.name.value, trace.names[call.name], call.kind});
    named[call.name] = true;
    out.add(CallRow{0,
                    call.thread.value,
                    index.value + Int{1},
                    call.start,
                    call.end - call.start,
                    call.name.value,
                    {},
                    1,
                    id(call.stream),
                    call.kind == CallKind::kEventRecord ? id(index) : id(call.record)});
  }
  for (const Operation& op : trace.ops) {
    const WorkRow work{
        0, id(op.call).value_or(-1) + 1, op.start, op.end - op.start, 0, 1, op.stream.value};
    if (op.kind == OpKind::kKernel) out.add(KernelRow{work, op.shape.value});
    if (op.kind == OpKind::kMemset) out.add(MemsetRow{work, op.bytes});
    if (op.kind == OpKind::kCopy)
      out.add(CopyRow{work, op.bytes, op.direction, op.host_memory, op.host_memory});
  }
}

}  // namespace
}  // namespace streamcheck

int main(int argc, char** argv) {
  using namespace streamcheck;
  const std::map<std::string, Shaping> shapes{
      {"plain", {}},
      {"streams", {.streams = 1000}},
      {"threads", {.streams = 1000, .threads = 1000}},
      {"sites", {.sites = 100'000}},
      {"addresses", {.buffers = 1000}},
      {"event-waits", {.event_waits = true}},
      {"null-stream", {.streams = 1000, .null_stream = true}}};
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3 || (words[0] != "convert" && !shapes.contains(words[0]))) {
    std::cerr << "usage: make_trace SHAPE KERNELS OUT, or make_trace convert IN OUT\n";
    return 2;
  }
  TraceWriter out(words[2]);
  if (words[0] == "convert") {
    convert(load_trace(words[1]), out);
  } else {
    Synthetic program(out, shapes.at(words[0]));
    for (Int i = 0, rounds = std::stoll(words[1]); i < rounds; ++i) program.round(i);
  }
  out.commit();
}

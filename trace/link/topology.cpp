#include "trace/link/topology.h"

#include <algorithm>
#include <charconv>
#include <limits>

namespace streamcheck {
namespace {

// Keeps products of device properties far from overflow, whatever a file claims.
Int sane(Int property) { return std::clamp<Int>(property, 0, std::numeric_limits<int>::max()); }

}  // namespace

void Topology::add(const ProcessRow& row) {
  processes_[row.process].pid = row.pid;
  processes_[row.process].command = row.command;
  processes_[row.process].rank = row.rank;
  processes_[row.process].cupti_version = row.cupti_version;
  processes_[row.process].truncated = row.complete == 0;
}

void Topology::add(const SettingRow& row) {
  processes_[row.process].settings[std::string(row.name)] = row.value;
  Int number = 0;
  std::from_chars(row.value.begin(), row.value.end(), number);
  if (row.name == kCoresSetting) processes_[row.process].cores = sane(number);
  if (row.name == kRanksSetting) processes_[row.process].ranks = sane(number);
}

void Topology::add(const FeatureRow& row) { processes_[row.process].features.insert(row.feature); }

void Topology::add(const ThreadNameRow& row) {
  thread_names_[{row.process, row.thread}] = row.name;
}

void Topology::add(const StreamNameRow& row) {
  stream_names_[{row.process, row.stream}] = row.name;
}

void Topology::add(const DeviceRow& row) {
  devices_[{row.process, row.device}] = {.name = std::string(row.name),
                                         .uuid = std::string(row.uuid),
                                         .compute_major = row.compute_major,
                                         .compute_minor = row.compute_minor,
                                         .sms = sane(row.sms),
                                         .warps_per_sm = sane(row.warps_per_sm),
                                         .blocks_per_sm = sane(row.blocks_per_sm),
                                         .registers_per_sm = sane(row.registers_per_sm),
                                         .shared_bytes_per_sm = sane(row.shared_bytes_per_sm),
                                         .copy_engines = row.copy_engines,
                                         .link_bytes_per_second = row.link_bytes_per_second};
}

void Topology::add(const StreamRow& row) {
  Stream& stream = streams_[{row.process, row.context, row.stream}];
  const bool is_default =
      stream.kind == StreamKind::kLegacy || stream.kind == StreamKind::kPerThread;
  if (!is_default && row.kind != StreamKind::kUnknown) stream.kind = row.kind;
  if (row.priority != 0) stream.priority = row.priority;
}

StreamId Topology::stream(const WorkRow& work) {
  const StreamId id = mentions_({work.process, work.context, work.stream});
  if (std::exchange(last_work_stream_, id) != id) {
    streams_.try_emplace({work.process, work.context, work.stream});
    device_of_context_[{work.process, work.context}] = work.device;
  }
  return id;
}

Topology::FinalIds Topology::finish(Trace& trace) {
  // A stream that only calls name: in the caller's context, unless another has one of that number.
  std::map<Key, Int> context_of_number;
  for (const auto& [key, stream] : streams_) {
    context_of_number.try_emplace({std::get<0>(key), std::get<2>(key)}, std::get<1>(key));
  }
  for (const auto& [key, id] : mentions_.sorted()) {
    if (!context_of_number.contains({std::get<0>(key), std::get<2>(key)}))
      streams_.try_emplace(key);
  }
  for (const auto& [key, stream] : streams_) context(std::get<0>(key), std::get<1>(key));
  for (const auto& [key, id] : contexts_.sorted()) processes_.try_emplace(key.first);
  for (const auto& [key, id] : threads_.sorted()) processes_.try_emplace(key.first);

  std::map<Int, ProcessId> process_ids;
  for (const auto& [number, process] : processes_)
    process_ids[number] = trace.processes.add(process);
  for (const auto& [key, id] : threads_.sorted()) {
    trace.threads.add({process_ids[key.first], key.second, thread_names_[key]});
  }
  const std::map<Key, DeviceId> devices = add_devices(trace);
  for (const auto& [key, id] : contexts_.sorted()) {
    const auto device = devices.find(key);
    trace.contexts.add(
        {process_ids[key.first], device != devices.end() ? device->second : DeviceId()});
  }

  FinalIds ids{process_ids, threads_.renumbering(), contexts_.renumbering(),
               Table<StreamId, StreamId>(mentions_.sorted().size())};
  std::map<StreamKey, StreamId> stream_ids;
  for (auto& [key, stream] : streams_) {
    stream.context = ids.contexts[context(std::get<0>(key), std::get<1>(key))];
    stream.number = std::get<2>(key);
    stream.name = stream_names_[{std::get<0>(key), stream.number}];
    stream_ids[key] = trace.streams.add(stream);
  }
  for (const auto& [key, id] : mentions_.sorted()) {
    const auto& [process, caller_context, number] = key;
    ids.streams[id] = stream_ids.contains(key)
                          ? stream_ids[key]
                          : stream_ids[{process, context_of_number[{process, number}], number}];
  }
  return ids;
}

// Returns each context's device. Processes number GPUs differently, so the UUID decides.
std::map<Topology::Key, DeviceId> Topology::add_devices(Trace& trace) const {
  std::map<Key, DeviceId> of_context;
  std::map<std::string, DeviceId> by_identity;
  for (const auto& [context, number] : device_of_context_) {
    Device device;
    if (const auto found = devices_.find({context.first, number}); found != devices_.end()) {
      device = found->second;
    }

    device.number = sane(number);
    DeviceId& id = by_identity[device.uuid.empty() ? std::to_string(number) : device.uuid];
    if (!id) {
      // Under CUDA_VISIBLE_DEVICES, every process calls its GPU number 0.
      while (std::ranges::find(trace.devices, device.number, &Device::number) !=
             trace.devices.end()) {
        ++device.number;
      }
      id = trace.devices.add(device);
    }
    of_context[context] = id;
  }
  return of_context;
}

}  // namespace streamcheck

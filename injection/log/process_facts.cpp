#include "injection/log/process_facts.h"

#include <pthread.h>
#include <unistd.h>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <utility>

namespace streamcheck::injection {
namespace {

// Bounds memory for a program that names a new thread or stream for each request. Ids rise, so it
// is the oldest names that are forgotten.
constexpr std::size_t kMostNames = 10'000;
constexpr std::size_t kMostCounts = 100'000;

struct Device {
  DeviceRow row;
  std::string name;
  std::string uuid;
};

using Names = std::map<Int, std::string>;

struct Facts {
  std::map<Int, Device> devices;
  std::set<Feature> features;
  std::map<Int, CommunicatorRow> communicators;
  Names threads;
  Names streams;
};

struct Store {
  std::mutex mutex;
  Facts all;
  Facts unwritten;
  std::map<const void*, Int> live_streams;
  std::map<std::tuple<Int, MaybeInt, bool>, Int> collectives;
};

Store& store() {
  static Store* const instance = [] {
    // A forked child goes on naming threads, so it must not inherit a held lock.
    pthread_atfork([] { store().mutex.lock(); }, [] { store().mutex.unlock(); },
                   [] { store().mutex.unlock(); });
    return new Store;
  }();
  return *instance;
}

// Now, since a child forked in the middle of making it would wait for that for ever.
[[maybe_unused]] const Store& made_at_load = store();

// The caller holds the lock.
void remember_name(Names Facts::* table, Int id, std::string_view name) {
  if (const auto known = (store().all.*table).find(id);
      known != (store().all.*table).end() && known->second == name)
    return;
  for (Names* names : {&(store().all.*table), &(store().unwritten.*table)}) {
    if (names->size() == kMostNames) names->erase(names->begin());
    (*names)[id] = name;
  }
}

}  // namespace

void remember_device(const DeviceRow& device) {
  const std::scoped_lock lock(store().mutex);
  const Device owned{device, std::string(device.name), std::string(device.uuid)};
  if (store().all.devices.try_emplace(device.device, owned).second)
    store().unwritten.devices[device.device] = owned;
}

void remember_feature(Feature feature) {
  const std::scoped_lock lock(store().mutex);
  if (store().all.features.insert(feature).second) store().unwritten.features.insert(feature);
}

void remember_communicator(const CommunicatorRow& communicator) {
  const std::scoped_lock lock(store().mutex);
  if (store().all.communicators.size() < kMostNames &&
      store().all.communicators.try_emplace(communicator.communicator, communicator).second)
    store().unwritten.communicators[communicator.communicator] = communicator;
}

void number_collective(CollectiveRow& call) {
  if (!call.communicator) return;
  const std::scoped_lock lock(store().mutex);
  const std::tuple key(*call.communicator, call.peer, call.kind == CollectiveKind::kSend);
  if (store().collectives.size() < kMostCounts || store().collectives.contains(key))
    call.sequence = store().collectives[key]++;
}

void remember_thread_name(Int thread, std::string_view name) {
  const std::scoped_lock lock(store().mutex);
  remember_name(&Facts::threads, thread, name);
}

void remember_stream_name(const void* handle, std::string_view name) {
  const std::scoped_lock lock(store().mutex);
  if (const auto live = store().live_streams.find(handle); live != store().live_streams.end())
    remember_name(&Facts::streams, live->second, name);
}

void stream_created(const void* handle, Int stream) {
  const std::scoped_lock lock(store().mutex);
  store().live_streams[handle] = stream;
}

void stream_destroyed(const void* handle) {
  const std::scoped_lock lock(store().mutex);
  store().live_streams.erase(handle);
}

bool has_thread_name(Int thread) {
  const std::scoped_lock lock(store().mutex);
  return store().all.threads.contains(thread);
}

bool knows_devices() {
  const std::scoped_lock lock(store().mutex);
  return !store().all.devices.empty();
}

void write_new_facts(TraceWriter& writer) {
  std::unique_lock lock(store().mutex);
  Facts facts = std::exchange(store().unwritten, {});
  lock.unlock();
  for (auto& [id, device] : facts.devices) {
    device.row.name = device.name;
    device.row.uuid = device.uuid;
    writer.add(device.row);
  }
  for (const Feature feature : facts.features) writer.add(FeatureRow{.feature = feature});
  for (const auto& [id, communicator] : facts.communicators) writer.add(communicator);
  for (const auto& [id, name] : facts.threads)
    writer.add(ThreadNameRow{.thread = id, .name = name});
  for (const auto& [id, name] : facts.streams)
    writer.add(StreamNameRow{.stream = id, .name = name});
}

void write_all_facts(TraceWriter& writer) {
  {
    const std::scoped_lock lock(store().mutex);
    store().unwritten = store().all;
  }
  write_new_facts(writer);
}

namespace {

// Empty for a thread that has ended.
std::string system_name(Int thread) {
  std::string name;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/comm"), name);
  return name;
}

}  // namespace

void ThreadNames::look_up(Int thread) {
  if (!seen_.insert(thread).second || has_thread_name(thread)) return;
  // A thread that was never named has the process's name.
  if (const std::string name = system_name(thread); !name.empty() && name != system_name(getpid()))
    remember_thread_name(thread, name);
}

}  // namespace streamcheck::injection

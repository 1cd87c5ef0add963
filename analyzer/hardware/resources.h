#pragma once

// What work competes for: a context's SMs, a device's copy engines, and the one thread on which a
// process's host functions run.

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "analyzer/program/program.h"

namespace streamcheck {

// A trace cannot tell how well work that fits together would share the GPU, so there are two
// replays.
enum class Estimate : std::uint8_t { kLow, kHigh };
inline constexpr std::array kEstimates{Estimate::kLow, Estimate::kHigh};

using ResourceId = Id<struct ResourceTag>;
using GroupId = Id<struct GroupTag>;

enum class ResourceKind : std::uint8_t { kSms, kCopyEngine, kCallbackThread, kHostMemory };

struct Resource {
  ResourceKind kind{};
  DeviceId device{};
  Direction direction{};  // of a copy engine that serves only one
  GroupId group{};        // resources of one group slow each other down
};

// A share of a resource, in 65536ths so that sums are exact and no rounding builds up.
using Share = std::int64_t;
inline constexpr Share kWhole = 65536;

struct Demand {
  ResourceId resource{};
  // The share that it really fills, which decides when there is room for more.
  std::int32_t filled = 0;
  // The share that it would have if it kept other work off every SM that it touches.
  std::int32_t touched = 0;
  // How many times a kernel's blocks fill the GPU. Other work can only get in between two waves.
  std::int32_t waves = 1;
};

class Resources {
 public:
  Resources(const Trace& trace, const Calibration& calibration);

  Demand demand(const Operation& op) const;
  Demand callback_demand(ProcessId process) const {
    return {callback_threads_[process], kWhole, kWhole};
  }

  const Table<ResourceId, Resource>& all() const { return resources_; }
  const std::vector<ResourceId>& members(GroupId group) const { return groups_[group]; }
  const Calibration& calibration() const { return calibration_; }
  std::size_t group_count() const { return groups_.size(); }

 private:
  struct Engines {
    ResourceId upload;
    ResourceId download;
    ResourceId peer;
    std::int32_t peer_share = kWhole;  // of one copy, where several ran side by side
    Int overtaking_bytes = 0;          // uploads up to this size need no engine
  };
  // What a kernel asks of the device that it first ran on.
  struct Known {
    DeviceId device{};
    Demand demand{};
  };
  ResourceId add(const Resource& resource);
  void count_peer_engines();
  void find_overtaking_uploads();
  Demand kernel_demand(ShapeId shape, DeviceId device) const;

  const Trace* trace_;
  Calibration calibration_;
  Table<ResourceId, Resource> resources_;
  Table<GroupId, std::vector<ResourceId>> groups_;
  Table<ContextId, ResourceId> sms_;
  Table<DeviceId, Engines> engines_;
  Table<ProcessId, ResourceId> callback_threads_;
  ResourceId host_memory_;
  std::shared_ptr<const Table<ShapeId, Known>> kernels_;  // shared with the excerpts of a model
};

// How fast the work on each resource progresses as work comes and goes. Each resource has a clock
// that runs at that rate, so a piece of work needs a fixed stretch of its resource's clock.
class Contention {
 public:
  Contention(const Resources& resources, Estimate estimate);

  // `time` must never go back.
  void start(const Demand& demand, Ns time) { change(demand, 1, time); }
  void finish(const Demand& demand, Ns time) { change(demand, -1, time); }

  double clock(ResourceId id, Ns time) const {
    const State& state = states_[id];
    return state.clock + state.rate * static_cast<double>(time - state.since);
  }
  // When the resource's clock will read `clock`, if nothing changes.
  Ns time_at(ResourceId id, double clock) const;

  bool full(ResourceId id) const { return states_[id].filled >= kWhole; }
  // Whether another resource of its group is at work.
  bool contended(ResourceId id) const;

  struct Use {
    double filled = 0;  // time, weighted by the share in use
    Ns contended = 0;
  };
  Use use(ResourceId id) const { return states_[id].use; }
  void forget_use(Ns time);

 private:
  struct State {
    Share filled = 0;
    Share claimed = 0;
    int running = 0;
    Ns since = 0;
    double clock = 0;
    double rate = 1;
    Use use{};
  };
  void advance(ResourceId id, Ns time);
  void change(const Demand& demand, int direction, Ns time);

  const Resources& resources_;
  Estimate estimate_;
  Table<ResourceId, State> states_;
  Table<GroupId, int> active_;
};

// How the recorded work got in each other's way.

// The last time, before a piece of work started, that its resource had no room for it.
struct Crowding {
  WorkId by{};
  Reason reason{};
  bool until_start = false;  // otherwise until `by` ended

  Ns until(const Program& program, WorkId crowded) const {
    if (until_start) return program.work[crowded].start;
    return by ? program.work[by].end : 0;
  }
};

Table<WorkId, Crowding> find_crowding(const Program& program, const Resources& resources);

// Takes that contention out of the recorded durations. The replay puts its own back in.
Table<WorkId, Ns> lengths_alone(const Program& program, const Resources& resources,
                                Estimate estimate);

}  // namespace streamcheck

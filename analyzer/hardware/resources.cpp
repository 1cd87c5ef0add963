#include "analyzer/hardware/resources.h"

#include <algorithm>

namespace streamcheck {
namespace {

// Stands in for a property that the trace lacks: an A100's, which is mid-range for CUDA 12.
constexpr Int kUsualSms = 108;
constexpr Int kUsualWarps = 64;
constexpr Int kUsualBlocks = 32;
constexpr Int kUsualRegisters = 65536;
constexpr Int kUsualSharedBytes = Int{164} << 10;

constexpr double kRoundToNearest = 0.5;  // std::llround is a library call, and this is hot

constexpr Int kWarp = 32;
constexpr Int kRegisterGranule = 8;

Int known_or(Int property, Int usual) { return property > 0 ? property : usual; }
Int divide_up(Int value, Int divisor) { return (value + divisor - 1) / divisor; }

Int blocks_per_sm(const Shape& shape, const Device& device) {
  const Int warps = std::max<Int>(1, divide_up(shape.threads, kWarp));
  Int blocks = std::min(known_or(device.blocks_per_sm, kUsualBlocks),
                        known_or(device.warps_per_sm, kUsualWarps) / warps);
  if (shape.registers > 0) {
    const Int per_warp = divide_up(shape.registers, kRegisterGranule) * kRegisterGranule * kWarp;
    blocks =
        std::min(blocks, known_or(device.registers_per_sm, kUsualRegisters) / per_warp / warps);
  }
  if (shape.shared_bytes > 0) {
    blocks = std::min(blocks,
                      known_or(device.shared_bytes_per_sm, kUsualSharedBytes) / shape.shared_bytes);
  }
  return std::max<Int>(1, blocks);
}

std::int32_t share_of(Int part, Int whole) {
  return static_cast<std::int32_t>(std::min(kWhole, divide_up(part * kWhole, whole)));
}

}  // namespace

Resources::Resources(const Trace& trace, const Calibration& calibration)
    : trace_(&trace), calibration_(calibration) {
  Table<DeviceId, GroupId> sm_groups;
  for (const DeviceId device : trace.devices.ids()) {
    sm_groups.add(groups_.add({}));
    const GroupId link = groups_.add({});
    const auto engine = [&](Direction direction, GroupId group) {
      return add({ResourceKind::kCopyEngine, device, direction, group});
    };
    if (trace.devices[device].copy_engines == 1) {
      const ResourceId only = engine(Direction::kUnknown, link);
      engines_.add({only, only, only});
    } else {
      engines_.add({engine(Direction::kUpload, link), engine(Direction::kDownload, link),
                    engine(Direction::kPeer, groups_.add({}))});
    }
  }
  for (const Context& context : trace.contexts) {
    sms_.add(context.device
                 ? add({ResourceKind::kSms, context.device, {}, sm_groups[context.device]})
                 : ResourceId());
  }
  for (std::size_t i = 0; i < trace.processes.size(); ++i) {
    callback_threads_.add(add({ResourceKind::kCallbackThread, {}, {}, groups_.add({})}));
  }
  host_memory_ = add({ResourceKind::kHostMemory, {}, {}, groups_.add({})});
  count_peer_engines();
  find_overtaking_uploads();
  Table<ShapeId, Known> kernels(trace.shapes.size());
  for (const Operation& op : trace.ops) {
    if (!op.shape || kernels[op.shape].device) continue;
    const DeviceId device = trace.device_of(op.stream);
    kernels[op.shape] = {device, kernel_demand(op.shape, device)};
  }
  kernels_ = std::make_shared<Table<ShapeId, Known>>(std::move(kernels));
}

// A GPU has several engines for its links to others. It has at least as many as the trace shows at
// work together.
void Resources::count_peer_engines() {
  Table<DeviceId, std::vector<Ns>> ends(trace_->devices.size());
  for (const Operation& op : trace_->ops) {
    if (op.direction != Direction::kPeer) continue;
    const DeviceId device = trace_->device_of(op.stream);
    // The end of one copy and the start of the next can be stamped in either order.
    std::erase_if(ends[device], [&](Ns end) { return end <= op.start + calibration_.clock_slack; });
    ends[device].push_back(op.end);
    std::int32_t& share = engines_[device].peer_share;
    share = std::min(share, share_of(1, std::ssize(ends[device])));
  }
}

// Some drivers send a small upload along with their commands. The trace shows that if one ran while
// the engine was busy with another.
void Resources::find_overtaking_uploads() {
  Table<DeviceId, Ns> busy_until(trace_->devices.size());
  for (const Operation& op : trace_->ops) {
    if (op.direction != Direction::kUpload) continue;
    const DeviceId device = trace_->device_of(op.stream);
    if (op.bytes > calibration_.inline_upload_bytes) {
      busy_until[device] = std::max(busy_until[device], op.end);
    } else if (op.end + calibration_.clock_slack < busy_until[device]) {
      engines_[device].overtaking_bytes = std::max(engines_[device].overtaking_bytes, op.bytes);
    }
  }
}

Demand Resources::kernel_demand(ShapeId shape_id, DeviceId device_id) const {
  const Shape& shape = trace_->shapes[shape_id];
  const Device& device = trace_->devices[device_id];
  // What the trace does not say is taken at its worst for one estimate and its best for the other.
  const bool known = shape.blocks > 0 && device.sms > 0;
  const Int resident = known_or(device.sms, kUsualSms) * blocks_per_sm(shape, device);
  return {.filled = share_of(shape.blocks, resident),
          .touched = share_of(known ? shape.blocks : 1, known ? device.sms : 1),
          .waves = static_cast<std::int32_t>(std::max<Int>(1, divide_up(shape.blocks, resident)))};
}

ResourceId Resources::add(const Resource& resource) {
  const ResourceId id = resources_.add(resource);
  groups_[resource.group].push_back(id);
  return id;
}

Demand Resources::demand(const Operation& op) const {
  const ContextId context = trace_->streams[op.stream].context;
  const DeviceId device_id = trace_->contexts[context].device;
  if (op.kind == OpKind::kKernel) {
    const Known& known = (*kernels_)[op.shape];
    Demand demand = known.device == device_id ? known.demand : kernel_demand(op.shape, device_id);
    demand.resource = sms_[context];
    return demand;
  }
  const Engines& engines = engines_[device_id];
  switch (op.direction) {
    case Direction::kUpload:
      return op.bytes > 0 && op.bytes <= engines.overtaking_bytes
                 ? Demand{engines.upload}
                 : Demand{engines.upload, kWhole, kWhole};
    case Direction::kDownload: return {engines.download, kWhole, kWhole};
    case Direction::kPeer: return {engines.peer, engines.peer_share, 0};
    case Direction::kOnHost: return {host_memory_, 0, 0};
    // Memsets and copies within the device run anywhere, but fight kernels for memory bandwidth.
    default:
      return {sms_[context], 0,
              share_of(std::min(op.bytes, calibration_.memory_bound_bytes),
                       calibration_.memory_bound_bytes)};
  }
}

Contention::Contention(const Resources& resources, Estimate estimate)
    : resources_(resources),
      estimate_(estimate),
      states_(resources.all().size()),
      active_(resources.group_count()) {}

Ns Contention::time_at(ResourceId id, double clock) const {
  const State& state = states_[id];
  return state.since +
         static_cast<Ns>(std::max(0.0, (clock - state.clock) / state.rate + kRoundToNearest));
}

bool Contention::contended(ResourceId id) const {
  return active_[resources_.all()[id].group] > (states_[id].running > 0 ? 1 : 0);
}

void Contention::forget_use(Ns time) {
  for (const ResourceId id : states_.ids()) {
    advance(id, time);
    states_[id].use = {};
  }
}

void Contention::advance(ResourceId id, Ns time) {
  State& state = states_[id];
  const Ns passed = time - state.since;
  if (passed == 0) return;
  state.use.filled +=
      static_cast<double>(passed) * static_cast<double>(std::min(state.filled, kWhole)) / kWhole;
  if (state.running > 0 && contended(id)) state.use.contended += passed;
  state.clock = clock(id, time);
  state.since = time;
}

void Contention::change(const Demand& demand, int direction, Ns time) {
  const Resource& resource = resources_.all()[demand.resource];
  const std::vector<ResourceId>& group = resources_.members(resource.group);
  int& active = active_[resource.group];
  for (const ResourceId id : group) advance(id, time);

  State& changed = states_[demand.resource];
  active -= changed.running > 0 ? 1 : 0;
  changed.running += direction;
  active += changed.running > 0 ? 1 : 0;
  changed.filled += Share{direction} * demand.filled;
  changed.claimed +=
      Share{direction} *
      (estimate_ == Estimate::kLow ? demand.touched : std::min(demand.touched, demand.filled));

  // Contexts take turns on a GPU, and the two directions of a link get in each other's way.
  double shared = 1;
  if (active > 1 && resource.kind == ResourceKind::kSms) shared = 1.0 / active;
  if (active > 1 && resource.kind == ResourceKind::kCopyEngine && estimate_ == Estimate::kLow) {
    shared = resources_.calibration().duplex_rate;
  }
  for (const ResourceId id : group) {
    State& state = states_[id];
    state.rate =
        state.claimed <= kWhole ? shared : shared * kWhole / static_cast<double>(state.claimed);
  }
}

}  // namespace streamcheck

#include "analyzer/overlap.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <queue>
#include <utility>

namespace streamcheck {
namespace {

Int& count_of(WorkCounts& counts, OpKind kind) {
  if (kind == OpKind::kKernel) return counts.kernels;
  return kind == OpKind::kCopy ? counts.copies : counts.memsets;
}

// Sweeps one device's work, which is added in order of start.
class Sweep {
 public:
  void add(Ns start, Ns end, OpKind kind) {
    run_until(start);
    ++count_of(result_, kind);
    ++count_of(running_, kind);
    ends_.emplace(end, kind);
  }

  DeviceOverlap finish(DeviceId device) {
    run_until(std::numeric_limits<Ns>::max());
    result_.device = device;
    return result_;
  }

 private:
  void run_until(Ns time) {
    for (; !ends_.empty() && ends_.top().first <= time; ends_.pop()) {
      advance(ends_.top().first);
      --count_of(running_, ends_.top().second);
    }
    advance(time);
  }

  void advance(Ns time) {
    const Ns passed = time - std::exchange(now_, time);
    if (!ends_.empty()) result_.busy += passed;
    if (running_.kernels > 1) result_.kernel_kernel += passed;
    if (running_.kernels > 0 && running_.copies > 0) result_.copy_kernel += passed;
    if (running_.copies > 1) result_.copy_copy += passed;
  }

  using End = std::pair<Ns, OpKind>;
  std::priority_queue<End, std::vector<End>, std::greater<>> ends_;
  WorkCounts running_;
  DeviceOverlap result_;
  Ns now_ = 0;
};

Int saturating_sum(Int a, Int b) { return std::min(a, std::numeric_limits<Int>::max() - b) + b; }

void add_to(WorkTotal& total, OpId op, Ns time, Int bytes) {
  if (total.count++ == 0 || time > total.longest_time) {
    total.longest = op;
    total.longest_time = time;
  }
  total.total = saturating_sum(total.total, time);
  total.bytes = saturating_sum(total.bytes, bytes);
}

std::vector<WorkTotal> longest_first(std::vector<WorkTotal> totals) {
  std::erase_if(totals, [](const WorkTotal& total) { return total.count == 0; });
  std::ranges::sort(totals, {},
                    [](const WorkTotal& total) { return std::pair(-total.total, total.longest); });
  return totals;
}

}  // namespace

Overlap measure_overlap(const Trace& trace, const Window& window) {
  Table<DeviceId, Sweep> sweeps(trace.devices.size());
  Table<StreamId, StreamUse> streams(trace.streams.size());
  Table<NameId, WorkTotal> kernels(trace.names.size());
  std::map<std::pair<Direction, MemoryKind>, WorkTotal> copies;
  for (const OpId id : trace.ops.ids()) {
    const Operation& op = trace.ops[id];
    if (!window.holds(trace, op)) continue;
    const Ns start = window.local(op.start);
    const Ns end = window.local(op.end);
    sweeps[trace.device_of(op.stream)].add(start, end, op.kind);
    StreamUse& use = streams[op.stream];
    use.stream = op.stream;
    ++count_of(use, op.kind);
    use.busy.add(start, end);
    if (op.kind == OpKind::kKernel)
      add_to(kernels[trace.shapes[op.shape].name], id, end - start, 0);
    if (op.kind == OpKind::kCopy) {
      use.copying.add(start, end);
      add_to(copies[{op.direction, op.host_memory}], id, end - start, op.bytes);
    }
  }

  Overlap overlap;
  for (const DeviceId device : sweeps.ids()) {
    const DeviceOverlap figures = sweeps[device].finish(device);
    if (figures.kernels + figures.copies + figures.memsets > 0) overlap.devices.push_back(figures);
  }
  for (StreamUse& use : streams) {
    if (use.stream) overlap.streams.push_back(std::move(use));
  }
  overlap.kernels = longest_first({kernels.begin(), kernels.end()});
  for (const auto& [kind, total] : copies) overlap.copies.push_back(total);
  overlap.copies = longest_first(std::move(overlap.copies));
  return overlap;
}

}  // namespace streamcheck

#include "analyzer/window/overlap.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

namespace streamcheck {

void Sweep::add(const Interval& work) {
  run_until(work.start);
  now_ = work.start;
  ++result_.of(work.kind);
  ++counts_.of(work.kind);
  communicating_ += work.communication ? 1 : 0;
  running_.push(work);
}

Concurrency Sweep::finish() {
  run_until(std::numeric_limits<Ns>::max());
  return result_;
}

void Sweep::run_until(Ns time) {
  for (; !running_.empty() && running_.top().end <= time; running_.pop()) {
    advance(running_.top().end);
    --counts_.of(running_.top().kind);
    communicating_ -= running_.top().communication ? 1 : 0;
  }
  if (!running_.empty()) advance(time);
}

void Sweep::advance(Ns time) {
  const Ns passed = time - std::exchange(now_, time);
  if (watcher_ && passed > 0) watcher_(time - passed, time, counts_);
  result_.busy += passed;
  if (counts_.total() > 1) result_.overlapped += passed;
  if (counts_.kernels > 1) result_.kernel_kernel += passed;
  if (counts_.kernels > 0 && counts_.copies > 0) result_.copy_kernel += passed;
  if (counts_.copies > 1) result_.copy_copy += passed;
  if (communicating_ > 0) result_.communication += passed;
  if (communicating_ > 0 && counts_.kernels > communicating_) result_.hidden += passed;
}

namespace {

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

std::vector<const StreamUse*> busiest(const Trace& trace, std::vector<const StreamUse*> streams,
                                      std::size_t most, bool default_first) {
  std::ranges::stable_sort(streams, std::greater(), [&](const StreamUse* use) {
    return std::pair(default_first && trace.streams[use->stream].kind == StreamKind::kLegacy,
                     use->busy.total());
  });
  streams.resize(std::min(streams.size(), most));
  std::ranges::sort(streams, {}, &StreamUse::stream);
  return streams;
}

Interval interval_of(const Trace& trace, const Window& window, const Operation& op) {
  return {window.local(op.start), window.local(op.end), op.kind,
          op.shape && trace.shapes[op.shape].communication};
}

Overlap measure_overlap(const Trace& trace, const Window& window) {
  Table<DeviceId, Sweep> sweeps(trace.devices.size());
  Table<StreamId, StreamUse> streams(trace.streams.size());
  Table<NameId, WorkTotal> kernels(trace.names.size());
  std::map<std::pair<Direction, MemoryKind>, WorkTotal> copies;
  for (const OpId id : trace.ops.ids()) {
    const Operation& op = trace.ops[id];
    if (!window.holds(trace, op)) continue;
    const Interval work = interval_of(trace, window, op);
    const Ns start = work.start;
    const Ns end = work.end;
    sweeps[trace.device_of(op.stream)].add(work);
    StreamUse& use = streams[op.stream];
    use.stream = op.stream;
    ++use.of(op.kind);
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
    const DeviceOverlap figures{sweeps[device].finish(), device};
    if (figures.total() > 0) overlap.devices.push_back(figures);
  }
  for (StreamUse& use : streams) {
    use.busy_time = use.busy.total();
    if (use.stream) overlap.streams.push_back(std::move(use));
  }
  overlap.kernels = longest_first({kernels.begin(), kernels.end()});
  for (const auto& [kind, total] : copies) overlap.copies.push_back(total);
  overlap.copies = longest_first(std::move(overlap.copies));
  return overlap;
}

}  // namespace streamcheck

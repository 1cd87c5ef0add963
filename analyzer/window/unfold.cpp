#include <algorithm>
#include <cmath>
#include <map>

#include "analyzer/window/overlap.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

struct Sums {
  std::array<double, 3> counts{};  // by OpKind
  double time = 0;
  double bytes = 0;
  double time_as_read = 0;

  void add(const Operation& op, Ns length, double weight) {
    counts[static_cast<std::size_t>(op.kind)] += weight;
    time += weight * static_cast<double>(length);
    bytes += weight * static_cast<double>(op.bytes);
    time_as_read += static_cast<double>(length);
  }
};

constexpr std::array kKinds{OpKind::kKernel, OpKind::kCopy, OpKind::kMemset};

// The same for all that one WorkTotal has.
std::tuple<NameId, Direction, MemoryKind> sort_of(const Trace& trace, const Operation& op) {
  return {op.shape ? trace.shapes[op.shape].name : NameId(), op.direction, op.host_memory};
}

}  // namespace

void unfold(const Trace& trace, const Window& window, Overlap& overlap) {
  const Fold& fold = trace.fold;
  std::vector<Sweep> pieces(fold.pieces.size());
  Sums all;
  Table<StreamId, Sums> streams(trace.streams.size());
  std::map<std::tuple<NameId, Direction, MemoryKind>, Sums> sorts;
  for (const Operation& op : trace.ops) {
    if (!window.holds(trace, op)) continue;
    const Interval work = interval_of(trace, window, op);
    const std::size_t piece = fold.piece_at(issue_time(trace, op));
    const double weight = window.holds(issue_time(trace, op)) ? fold.pieces[piece].weight : 0;
    if (weight > 0) pieces[piece].add(work);
    all.add(op, work.end - work.start, weight);
    streams[op.stream].add(op, work.end - work.start, weight);
    if (op.kind != OpKind::kMemset)
      sorts[sort_of(trace, op)].add(op, work.end - work.start, weight);
  }
  // The census counted every operation, so the parts are made to add up to that.
  const auto count = [&](const Sums& sums, OpKind kind) -> Int {
    const auto i = static_cast<std::size_t>(kind);
    return all.counts[i] > 0 ? std::llround(sums.counts[i] / all.counts[i] *
                                            static_cast<double>(fold.operations[i]))
                             : 0;
  };

  DeviceOverlap& device = overlap.devices.front();
  static_cast<Concurrency&>(device) = {};
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const Concurrency own = pieces[i].finish();
    for (Ns Concurrency::* time : kConcurrencyTimes)
      device.*time += scaled(own.*time, fold.pieces[i].weight);
  }
  // Neighbouring pieces overlap a little.
  for (Ns Concurrency::* time : kConcurrencyTimes)
    device.*time = std::min(device.*time, window.whole_length());
  for (const OpKind kind : kKinds)
    device.of(kind) = fold.operations[static_cast<std::size_t>(kind)];
  for (StreamUse& use : overlap.streams) {
    const Sums& sums = streams[use.stream];
    for (const OpKind kind : kKinds) use.of(kind) = count(sums, kind);
    use.busy_time =
        std::min(device.busy, scaled(use.busy_time, sums.time / std::max(1.0, sums.time_as_read)));
  }
  for (std::vector<WorkTotal>* totals : {&overlap.kernels, &overlap.copies}) {
    for (WorkTotal& total : *totals) {
      const Operation& op = trace.ops[total.longest];
      const Sums& sums = sorts[sort_of(trace, op)];
      total.count = count(sums, op.kind);
      total.total = std::llround(sums.time);
      total.bytes = std::llround(sums.bytes);
    }
    std::ranges::stable_sort(*totals, std::greater(), &WorkTotal::total);
  }
}

}  // namespace streamcheck

#include "analyzer/model/model.h"

#include <algorithm>
#include <future>

#include "analyzer/hardware/resources.h"
#include "analyzer/model/passes.h"
#include "base/containers.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

// The x16 link that a GPU of this generation usually has, in bytes per nanosecond.
double usual_link(const Device& device) {
  constexpr double kPcie3 = 15.75;
  if (device.compute_major >= 9) return 4 * kPcie3;
  return device.compute_major >= 8 || device.compute_major == 0 ? 2 * kPcie3 : kPcie3;
}

// Over the whole trace: a copy outside the window shows the link just as well.
Table<DeviceId, PinnedRate> pinned_rates(const Trace& trace, const Calibration& calibration) {
  Table<DeviceId, double> best_pinned(trace.devices.size());
  Table<DeviceId, double> best_of_all(trace.devices.size());
  for (const Operation& op : trace.ops) {
    if (op.host_memory == MemoryKind::kUnknown || op.bytes < calibration.link_bound_bytes ||
        is_strided(trace, op))
      continue;
    const DeviceId device = trace.device_of(op.stream);
    const double rate = share(op.bytes, op.end - op.start);
    best_of_all[device] = std::max(best_of_all[device], rate);
    if (op.host_memory == MemoryKind::kPinned)
      best_pinned[device] = std::max(best_pinned[device], rate);
  }
  Table<DeviceId, PinnedRate> rates;
  for (const DeviceId id : trace.devices.ids()) {
    const Device& device = trace.devices[id];
    const double link = device.link_bytes_per_second > 0
                            ? share(device.link_bytes_per_second, kSecond)
                            : usual_link(device);
    const auto estimate = [&](double efficiency) {
      return std::max(link * efficiency, best_of_all[id]);
    };
    rates.add(best_pinned[id] > 0 ? PinnedRate{{best_pinned[id], best_pinned[id]}, true}
                                  : PinnedRate{{estimate(calibration.low_link_efficiency),
                                                estimate(calibration.high_link_efficiency)}});
  }
  return rates;
}

// Work that began before what it depends on had ended counts from that end.
void trim_overlap_with_dependencies(Program& program, const Observed& observed) {
  for (const WorkId id : program.work.ids()) {
    Work& work = program.work[id];
    const Constraint& last = observed.last[id];
    if (last.work) work.start = std::clamp(last.met, work.start, work.end);
  }
  sort_nearly_sorted(program.work_by_start, [&](WorkId a, WorkId b) {
    return program.work[a].start < program.work[b].start;
  });
}

Latencies measure_latencies(const Model& model) {
  std::vector<std::vector<Ns>> gaps(GapKind::kCount);
  for (const WorkId id : model.program.work.ids()) {
    const HostCall& call = model.program.calls[model.program.work[id].call];
    const Constraint& last = model.observed.last[id];
    const Crowding& crowding = model.crowding[id];
    const Ns crowded_until = crowding.until(model.program, id);
    const Ns start = model.program.work[id].start;
    if (crowded_until > last.met) {
      if (crowding.reason == Reason::kCopyEngine)
        gaps[GapKind::engine().index()].push_back(start - crowded_until);
    } else if (last.reason != Reason::kIssue || has_issue_latency(call)) {
      gaps[last.gap.index()].push_back(start - last.met);
    }
  }
  return Latencies(std::move(gaps), model.calibration());
}

Table<DeviceId, IntervalSet> busy_times(const Program& program) {
  Table<DeviceId, IntervalSet> busy(program.trace->devices.size());
  for (const WorkId id : program.work_by_start) {
    if (program.op(id).direction == Direction::kOnHost) continue;
    busy[program.trace->device_of(program.op(id).stream)].add(program.work[id].start,
                                                              program.work[id].end);
  }
  return busy;
}

void look_again(Model& model) {
  model.observed = {};  // first, so that two are never held
  model.observed = observe(model.program);
}

}  // namespace

TypicalCosts::TypicalCosts(const Program& program) {
  const Calibration& calibration = program.calibration;
  std::array<std::vector<Ns>, spellings(CallKind{}).size()> samples;
  std::vector<Ns> gaps;
  for (const HostCall& call : program.calls) {
    if (!call.label || call.wait != Wait::kNothing) continue;
    samples[static_cast<std::size_t>(call.kind)].push_back(call.end - call.start);
    if (call.work_count > 0) gaps.push_back(call.gap);
  }
  for (std::size_t i = 0; i < costs_.size(); ++i) {
    std::vector<Ns>& lengths = samples[i];
    costs_[i] = median(lengths, calibration.usual_call);
    if (costs_[i] <= calibration.slowest_typical_call) continue;
    // No queue is full yet for the first calls, so if those are slow too, it is the machine.
    const bool many = std::ssize(lengths) >= calibration.shallowest_queue;
    if (many) lengths.resize(calibration.shallowest_queue);
    costs_[i] = many ? std::min(costs_[i], median(lengths)) : calibration.usual_call;
  }
  if (program.trace->evidence.between_calls == Evidence::BetweenCalls::kStacks) {
    constexpr double kShortest = 0.1;
    stack_ = std::min(quantile(std::move(gaps), kShortest), calibration.slowest_stack);
  }
}

Model build_model(Program laid_out, const Window& window) {
  const Trace& trace = *laid_out.trace;
  const Calibration calibration = laid_out.calibration;
  auto pinned = std::async(std::launch::async, [&] { return pinned_rates(trace, calibration); });

  Model model{.program = std::move(laid_out),
              .resources = Resources(trace, calibration),
              .pinned = pinned.get()};
  Program& program = model.program;
  auto busy = std::async(std::launch::async, [&] { return busy_times(program); });

  // What CUDA's rules say.
  link_graph_nodes(program);
  divide_host_time(program, window);
  assume_waits(program);
  model.observed = observe(program);

  // What the timing adds to that, or takes back.
  if (time_callbacks(program, model.observed)) look_again(model);
  model.busy = busy.get();
  trim_overlap_with_dependencies(program, model.observed);
  // The work's times are final from here on.
  auto indexed = std::async(std::launch::async, [&] {
    return WorkIndex(program, &Work::end, [](WorkId) { return true; });
  });
  auto alone = std::async(std::launch::async, [&] {
    std::array<Table<WorkId, Ns>, 2> lengths{
        lengths_alone(program, model.resources, Estimate::kLow)};
    // What the low estimate does not slow down, the high one does not either.
    if (!lengths[0].empty()) lengths[1] = lengths_alone(program, model.resources, Estimate::kHigh);
    return lengths;
  });
  model.crowding = find_crowding(program, model.resources);
  const WorkIndex ends = indexed.get();
  confirm_waits(program, model.observed, model.crowding, ends);
  find_unseen_waits(program);
  model.typical = TypicalCosts(program);
  infer_stalls(program, model.typical, ends);
  look_again(model);
  model.latencies = measure_latencies(model);
  if (explain_late_work(model, ends)) {
    look_again(model);
    model.latencies = measure_latencies(model);
  }

  model.alone = alone.get();

  // What the addresses add.
  if (trace.evidence.addresses) model.data = follow_data(program, window, model.resources);
  return model;
}

}  // namespace streamcheck

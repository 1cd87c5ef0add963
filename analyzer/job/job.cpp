#include "analyzer/job/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>

#include "analyzer/window/overlap.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

Concurrency& operator+=(Concurrency& sum, const Concurrency& more) {
  for (const OpKind kind : {OpKind::kKernel, OpKind::kCopy, OpKind::kMemset})
    sum.of(kind) += WorkCounts(more).of(kind);
  for (Ns Concurrency::* time : kConcurrencyTimes) sum.*time += more.*time;
  return sum;
}

struct SharedUse {
  Device device{};
  Ns length = 0;
  std::vector<Interval> work{};
  std::vector<Interval> busy{};  // each trace's work, joined where it overlaps
  Concurrency more{};            // of traces whose work was dropped
};

void add_use(SharedUse& shared, Footprint::Use use, Ns length) {
  if (shared.work.empty()) shared.device = use.device;
  shared.more += use.figures;
  shared.length = std::max(shared.length, length);
  const std::size_t first = shared.busy.size();
  for (const Interval& work : use.work) {
    if (shared.busy.size() > first && work.start <= shared.busy.back().end) {
      shared.busy.back().end = std::max(shared.busy.back().end, work.end);
    } else {
      shared.busy.push_back({work.start, work.end, OpKind::kKernel});
    }
  }
  shared.work.insert(shared.work.end(), use.work.begin(), use.work.end());
}

Concurrency sweep(std::vector<Interval> work) {
  std::ranges::stable_sort(work, {}, &Interval::start);
  Sweep sweep;
  for (const Interval& one : work) sweep.add(one);
  return sweep.finish();
}

}  // namespace

const Rank& Job::slowest() const {
  return *std::ranges::max_element(ranks, {}, [](const Rank& rank) {
    return std::pair(rank.own_time(), -static_cast<Int>(rank.trace));
  });
}

Footprint footprint_of(const Trace& trace, const Window& window, bool with_work) {
  struct Seen {
    Sweep sweep;
    Ns from = std::numeric_limits<Ns>::max();
    Ns to = 0;
  };
  Table<ProcessId, Seen> processes(trace.processes.size());
  std::map<std::pair<DeviceId, ProcessId>, std::vector<Interval>> devices;
  for (const Operation& op : trace.ops) {
    if (!window.holds(trace, op)) continue;
    Interval work = interval_of(trace, window, op);
    Seen& seen = processes[trace.process_of(op.stream)];
    seen.sweep.add(work);
    seen.from = std::min(seen.from, window.local(issue_time(trace, op)));
    seen.to = std::max(seen.to, work.end);
    if (!with_work) continue;
    const Ns length = work.end - work.start;
    work.start = trace.origin + std::max(op.start, window.spans.front().start);
    work.end = work.start + length;
    devices[{trace.device_of(op.stream), trace.process_of(op.stream)}].push_back(work);
  }

  Footprint footprint{.length = window.length()};
  for (const ProcessId id : processes.ids()) {
    Seen& seen = processes[id];
    const Concurrency figures = seen.sweep.finish();
    if (figures.total() == 0) continue;
    footprint.ranks.push_back(
        {figures, trace.processes[id].pid, trace.processes[id].rank, 0, seen.to - seen.from});
  }
  for (auto& [user, work] : devices) {
    // Without a common clock, nothing can be said about two traces on one GPU.
    footprint.uses.push_back({trace.devices[user.first], std::move(work), {}, trace.origin != 0});
  }
  return footprint;
}

void Footprint::drop_work() {
  for (Use& use : uses) use.figures = sweep(std::exchange(use.work, {}));
}

void Membership::add(const Trace& trace) {
  for (const Process& process : trace.processes) {
    if (process.rank) add(Membership{{*process.rank}, process.ranks});
  }
}

void Membership::add(const Membership& other) {
  ranks.insert(other.ranks.begin(), other.ranks.end());
  size = std::max(size, other.size);
}

std::string Membership::missing_text() const {
  constexpr std::size_t kMostListed = 8;
  std::vector<std::string> gaps;
  Int missing = 0;
  Int next = 0;
  const auto reach = [&](Int rank) {
    if (rank > next)
      gaps.push_back(rank == next + 1 ? std::to_string(next)
                                      : fmt::format("{} to {}", next, rank - 1));
    missing += rank - next;
    next = rank + 1;
  };
  for (const Int rank : ranks) {
    if (rank >= 0 && rank < size) reach(rank);
  }
  reach(size);
  if (missing == 0) return {};
  if (gaps.size() > kMostListed) {
    gaps.resize(kMostListed);
    gaps.emplace_back("...");
  }
  return fmt::format("there is no trace of {} of the job's {} ranks: {}", missing, size,
                     fmt::join(gaps, ", "));
}

Job combine(std::vector<Footprint> traces) {
  Job job;
  std::vector<SharedUse> uses;
  std::map<std::string, std::size_t> by_uuid;
  for (std::size_t i = 0; i < traces.size(); ++i) {
    for (Rank rank : traces[i].ranks) {
      rank.trace = i;
      job.ranks.push_back(rank);
    }
    for (Footprint::Use& use : traces[i].uses) {
      const bool is_known = use.dated && !use.device.uuid.empty();
      const std::size_t index =
          by_uuid
              .try_emplace(is_known
                               ? use.device.uuid
                               : fmt::format("{} {} {}", i, use.device.number, use.device.uuid),
                           uses.size())
              .first->second;
      if (index == uses.size()) uses.emplace_back();
      add_use(uses[index], std::move(use), traces[i].length);
    }
  }
  std::ranges::stable_sort(job.ranks, {}, &Rank::number);
  for (SharedUse& use : uses) {
    // Each process may call its own GPU number 0.
    use.device.number = std::ssize(job.devices);
    job.devices.push_back({use.more += sweep(std::move(use.work)), use.device, use.length,
                           sweep(std::move(use.busy)).kernel_kernel});
  }
  return job;
}

TraceFindings keep_findings(std::string file, const Diagnosis& diagnosis,
                            const Table<SiteId, Site>& sites) {
  TraceFindings kept{std::move(file), diagnosis.findings};
  for (Finding& finding : kept.findings) {
    finding.fix.reset();  // these are of its model
    finding.victim = {};
    for (SiteUse& use : finding.sites) use.site = kept.sites.add(sites[use.site]);
  }
  return kept;
}

std::string key_of(const Finding& finding, const Table<SiteId, Site>& sites) {
  // Which of its lines comes first depends on where a rank waited.
  if (finding.cause == kExposedCommunicationName) return finding.advice.fix;
  const Site site = finding.sites.empty() ? Site() : sites[finding.sites.front().site];
  // By the file's name alone: hosts may have the program in different folders.
  return fmt::format("{} {} {} {} {} {}", finding.cause, finding.paid_once,
                     site.file.substr(site.file.rfind('/') + 1), site.line, site.function,
                     site.offset);
}

void merge_findings(std::span<const TraceFindings> traces, std::size_t own,
                    Table<SiteId, Site>& sites, Diagnosis& merged) {
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < merged.findings.size(); ++i)
    places.try_emplace(key_of(merged.findings[i], sites), i);
  const std::size_t own_count = merged.findings.size();
  std::map<std::size_t, std::string_view> counted_in;  // a trace can have several ranks
  for (const TraceFindings& other : traces) {
    if (&other == &traces[own]) continue;
    for (Finding finding : other.findings) {
      const auto [place, is_new] =
          places.try_emplace(key_of(finding, other.sites), merged.findings.size());
      if (is_new) merged.findings.emplace_back().traces = 0;
      Finding& known = merged.findings[place->second];
      if (std::exchange(counted_in[place->second], std::string_view(other.file)) != other.file &&
          !(other.file == traces[own].file && place->second < own_count))
        ++known.traces;
      finding.traces = known.traces;
      if (!is_new && (known.elsewhere.empty() || finding.gain.low <= known.gain.low)) continue;
      for (SiteUse& use : finding.sites) use.site = sites.add(other.sites[use.site]);
      finding.elsewhere = other.file;
      finding.phase = {};
      known = std::move(finding);
    }
  }
  std::stable_sort(merged.findings.begin() + static_cast<Int>(own_count), merged.findings.end(),
                   [](const Finding& a, const Finding& b) { return a.gain.low > b.gain.low; });
}

void add_sharing(const Job& job, const Calibration& calibration, Diagnosis& diagnosis) {
  double contended = 0;
  for (const JobDevice& device : job.devices)
    contended = std::max(contended, share(device.contended, device.busy));
  if (const auto limit = sharing_limit(std::min(contended, 1.0), calibration)) {
    std::erase_if(diagnosis.limits, [](const Limit& other) {
      return other.cause == kSharedGpu || other.cause == kDependentChain;
    });
    diagnosis.limits.insert(diagnosis.limits.begin(), *limit);
  }
}

}  // namespace streamcheck

#include "src/report/export/export.h"

#include <fmt/format.h>
#include <algorithm>

#include "analyzer/blame/blame.h"
#include "src/report/json/json_values.h"
#include "src/report/words/words.h"

namespace streamcheck {

namespace {

// When each window opens, after the first.
std::vector<Ns> starts_of(Reports reports) {
  std::vector<Ns> starts;
  for (const auto& report : reports)
    starts.push_back(report->trace.origin + report->window.spans.front().start);
  const Ns first = std::ranges::min(starts);
  for (Ns& start : starts) start -= first;
  return starts;
}

void write_overlaps(const Report& report, Ns shift, const std::string& last_column,
                    std::ostream& out) {
  const Trace& trace = report.trace;
  Table<DeviceId, Sweep> sweeps;
  for (const Device& device : trace.devices) {
    sweeps.add(Sweep([&, number = device.number](Ns start, Ns end, const WorkCounts& running) {
      if (running.total() > 1)
        out << fmt::format("{},{},{},{},{},{}{}\n", number, shift + start, shift + end,
                           running.kernels, running.copies, running.memsets, last_column);
    }));
  }
  for (const DeviceId device : sweeps.ids()) {
    for (const Operation& op : trace.ops) {
      if (trace.device_of(op.stream) == device && report.window.holds(trace, op))
        sweeps[device].add(interval_of(trace, report.window, op));
    }
    sweeps[device].finish();
  }
}

// What the reports before one have used up.
struct Offsets {
  Ns time = 0;
  std::size_t process = 0;
  std::size_t track = 0;
  std::size_t arrow = 0;
  const char* separator = "\n";
};

// Perfetto's processes are ours and then the GPUs. Its threads are ours and then the streams.
class Perfetto {
 public:
  Perfetto(const Report& report, Offsets& offsets, std::string owner, std::ostream& out)
      : report_(report),
        offsets_(offsets),
        owner_(std::move(owner)),
        trace_(report.trace),
        model_(*report.model),
        out_(out),
        host_tracks_(trace_.threads.size()),
        call_tracks_(model_.program.calls.size()),
        tracks_(trace_.streams.size()),
        next_track_(trace_.threads.size() + 1) {}

  void run() {
    for (const ProcessId id : trace_.processes.ids())
      label("process_name", {id.value + std::size_t{1}, 0},
            fmt::format("{}{} (pid {})", owner_, trace_.processes[id].command,
                        trace_.processes[id].pid));
    for (const DeviceId id : trace_.devices.ids())
      label("process_name", {gpu(id), 0},
            fmt::format("{}GPU {} {}", owner_, trace_.devices[id].number, trace_.devices[id].name));
    for (const HostSlice& one : host_slices()) add_host_slice(one);
    const Blame blame(model_);
    for (const WorkId id : model_.program.work_by_start) add_work(id, blame);
    offsets_.process += trace_.processes.size() + trace_.devices.size();
    offsets_.track += next_track_;
    offsets_.arrow += model_.program.work.size();
  }

 private:
  using Track = std::pair<std::size_t, std::size_t>;

  std::size_t gpu(DeviceId id) const { return trace_.processes.size() + id.value + 1; }
  Track track(ThreadId id) const {
    return {trace_.threads[id].process.value + std::size_t{1}, id.value + std::size_t{1}};
  }

  // A call, or else a range.
  struct HostSlice {
    Ns start = 0;
    Ns end = 0;
    ThreadId thread{};
    HostCallId call{};
    const Range* range = nullptr;
  };

  // Each before those that lie within it, since Perfetto nests slices of one start by their order.
  std::vector<HostSlice> host_slices() const {
    std::vector<HostSlice> slices;
    for (const Range& range : trace_.ranges) {
      const Ns start = report_.window.local(range.start);
      if (const Ns end = report_.window.local(range.end); end > start)
        slices.push_back({start, end, range.thread, {}, &range});
    }
    for (const HostCallId id : model_.program.calls.ids()) {
      const HostCall& call = model_.program.calls[id];
      if (call.label) slices.push_back({call.start, call.end, call.thread, id});
    }
    std::ranges::stable_sort(slices, {},
                             [](const HostSlice& one) { return std::pair(one.start, -one.end); });
    return slices;
  }

  // Slices of one track must nest, and ranges that are started and ended need not.
  Track nesting_track(const HostSlice& one) {
    auto& tracks = host_tracks_[one.thread];
    for (auto& [on, ends] : tracks) {
      while (!ends.empty() && ends.back() <= one.start) ends.pop_back();
      if (!ends.empty() && ends.back() < one.end) continue;
      ends.push_back(one.end);
      return on;
    }
    Track on = track(one.thread);
    if (!tracks.empty()) on.second = next_track_++;
    label("thread_name", on, thread_name(trace_, one.thread));
    tracks.push_back({on, {one.end}});
    return on;
  }

  void add_host_slice(const HostSlice& one) {
    const Track on = nesting_track(one);
    if (const Range* range = one.range) {
      slice("nvtx", trace_.names[range->name], on, one.start, one.end,
            range->domain ? Json{{"domain", trace_.domain_of(*range)}} : Json::object());
      return;
    }
    const Site* site = site_of(model_, model_.program.calls[one.call]);
    slice("call", call_name(model_, one.call), on, one.start, one.end,
          site != nullptr ? Json{{"site", site_text(*site)}} : Json::object());
    call_tracks_[one.call] = on;
  }

  // Slices of one track may not overlap, and a graph's branches do.
  Track free_track(StreamId stream, Ns from, Ns until) {
    auto& tracks = tracks_[stream];
    auto found =
        std::ranges::find_if(tracks, [&](const auto& entry) { return entry.second <= from; });
    if (found == tracks.end()) {
      found = tracks.insert(found, {{gpu(trace_.device_of(stream)), next_track_++}, 0});
      label("thread_name", found->first, stream_name(trace_, stream));
    }
    found->second = until;
    return found->first;
  }

  void add_work(WorkId id, const Blame& blame) {
    const Work& work = model_.program.work[id];
    const Operation& op = model_.program.op(id);
    const Ns since = blame.waiting_since(id);
    const Track on = free_track(op.stream, since, work.end);
    if (const Slice wait = blame.main_slice(id);
        wait.end - wait.start > model_.calibration().queued_gap)
      slice("wait", fmt::format("wait: {}", spelling(wait.reason)), on, since, work.start,
            {{"because", reason_text(wait.reason)}});
    constexpr std::array kKinds{"kernel", "copy", "memset"};
    slice(kKinds.at(static_cast<std::size_t>(op.kind)), work_name(work_fact(model_, id)), on,
          work.start, work.end, {{"op", work.op.value}});
    if (const HostCall& call = model_.program.calls[work.call];
        call.label && call.start <= work.start) {
      emit({{"ph", "s"}, {"cat", "launch"}, {"name", "launch"}, {"id", offsets_.arrow + id.value}},
           call_tracks_[work.call], call.start);
      emit({{"ph", "f"},
            {"cat", "launch"},
            {"name", "launch"},
            {"id", offsets_.arrow + id.value},
            {"bp", "e"}},
           on, work.start);
    }
  }

  static double microseconds(Ns time) { return static_cast<double>(time) / kMicrosecond; }
  void label(const char* what, Track on, const std::string& name) {
    emit({{"ph", "M"}, {"name", what}, {"args", {{"name", name}}}}, on, 0);
  }
  void slice(const char* category, std::string_view name, Track on, Ns start, Ns end,
             const Json& arguments) {
    emit({{"ph", "X"},
          {"cat", category},
          {"name", name},
          {"dur", microseconds(end - start)},
          {"args", arguments}},
         on, start);
  }
  void emit(Json event, Track on, Ns time) {
    event["pid"] = offsets_.process + on.first;
    event["tid"] = offsets_.track + on.second;
    event["ts"] = microseconds(offsets_.time + time);
    out_ << std::exchange(offsets_.separator, ",") << json_text(event, -1);
  }

  const Report& report_;
  Offsets& offsets_;
  std::string owner_;
  const Trace& trace_;
  const Model& model_;
  std::ostream& out_;
  // Each with the ends of the slices that are open on it.
  Table<ThreadId, std::vector<std::pair<Track, std::vector<Ns>>>> host_tracks_;
  Table<HostCallId, Track> call_tracks_;
  Table<StreamId, std::vector<std::pair<Track, Ns>>> tracks_;  // each with when it is free
  std::size_t next_track_;
};

}  // namespace

void write_overlap_csv(Reports reports, std::ostream& out) {
  const bool several = reports.size() > 1;
  out << "device,start_ns,end_ns,kernels,copies,memsets" << (several ? ",trace\n" : "\n");
  const std::vector<Ns> starts = starts_of(reports);
  for (std::size_t i = 0; i < reports.size(); ++i)
    write_overlaps(*reports[i], starts[i], several ? fmt::format(",{}", i) : "", out);
}

void write_perfetto(Reports reports, std::ostream& out) {
  out << R"({"displayTimeUnit":"ns","traceEvents":[)";
  const std::vector<Ns> starts = starts_of(reports);
  Offsets offsets;
  for (std::size_t i = 0; i < reports.size(); ++i) {
    const Report& report = *reports[i];
    const std::set<Int>& ranks = report.membership.ranks;
    const std::string owner = ranks.size() == 1
                                  ? fmt::format("rank {}", *ranks.begin())
                                  : std::filesystem::path(report.file).filename().string();
    offsets.time = starts[i];
    Perfetto(report, offsets, reports.size() > 1 ? owner + ": " : "", out).run();
  }
  out << "]}\n";
}

}  // namespace streamcheck

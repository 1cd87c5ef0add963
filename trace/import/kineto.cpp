#include "trace/import/importers.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "frameworks/library.h"
#include "trace/import/interner.h"
#include "trace/import/json_events.h"
#include "trace/import/kineto_stacks.h"

namespace streamcheck {
namespace {

bool has(std::string_view text, std::string_view word) {
  return text.find(word) != std::string_view::npos;
}

MemoryKind memory_named(std::string_view text) {
  if (has(text, "Pageable")) return MemoryKind::kPageable;
  if (has(text, "Pinned")) return MemoryKind::kPinned;
  if (has(text, "Managed")) return MemoryKind::kManaged;
  return has(text, "Device") || has(text, "Array") ? MemoryKind::kDevice : MemoryKind::kUnknown;
}

// From a name such as "Memcpy HtoD (Pageable -> Device)".
void describe_copy(std::string_view name, CopyRow& row) {
  const bool from_host = has(name, " Hto");
  const bool to_host = has(name, "toH");
  if (has(name, "PtoP")) {
    row.direction = Direction::kPeer;
  } else if (from_host) {
    row.direction = to_host ? Direction::kOnHost : Direction::kUpload;
  } else if (has(name, " Dto") || has(name, " Ato")) {
    row.direction = to_host ? Direction::kDownload : Direction::kOnDevice;
  }
  if (const std::size_t arrow = name.find("->"); arrow != std::string_view::npos) {
    row.source = memory_named(name.substr(0, arrow));
    row.destination = memory_named(name.substr(arrow));
  }
}

Int bytes_of(std::string_view type) {
  // The first that is part of the name counts.
  constexpr auto kSizes = std::to_array<std::pair<std::string_view, Int>>({{"ComplexDouble", 16},
                                                                           {"ComplexFloat", 8},
                                                                           {"Double", 8},
                                                                           {"Long", 8},
                                                                           {"Half", 2},
                                                                           {"16", 2},
                                                                           {"Short", 2},
                                                                           {"Float8", 1},
                                                                           {"Float", 4},
                                                                           {"Int", 4}});
  const auto* found =
      std::ranges::find_if(kSizes, [&](const auto& one) { return has(type, one.first); });
  return found != kSizes.end() ? found->second : 1;
}

// A file holds one process, which is process 0 in every row.
class Importer {
 public:
  explicit Importer(TraceBuilder& builder)
      : builder_(builder), ids_(builder), stacks_(builder, ids_) {}

  void add_device(const JsonObject& device) {
    const auto number = [&](std::string_view key) { return device.integer(key).value_or(0); };
    constexpr Int kWarp = 32;
    builder_.add(DeviceRow{.device = number("id"),
                           .name = device.text("name"),
                           .compute_major = number("computeMajor"),
                           .compute_minor = number("computeMinor"),
                           .sms = number("numSms"),
                           .warps_per_sm = number("maxThreadsPerMultiprocessor") / kWarp,
                           .registers_per_sm = number("regsPerMultiprocessor"),
                           .shared_bytes_per_sm = number("sharedMemPerMultiprocessor")});
  }

  void add_job(const JsonObject& job) {
    rank_ = job.integer("rank");
    builder_.add(SettingRow{.name = kRanksSetting, .value = job.text("world_size")});
  }

  void add_event(const JsonObject& event) {
    ++events_;
    const std::string_view category = event.text("cat");
    const auto is = [&](std::string_view now, std::string_view in_2021 = {}) {
      return category == now || (!in_2021.empty() && category == in_2021);
    };
    if (event.text("ph") != "X") return;
    if (is("kernel", "Kernel")) {
      add_kernel(event);
    } else if (is("gpu_memcpy", "Memcpy")) {
      add_work<CopyRow>(event, [&](CopyRow& row) {
        row.bytes = event.integer("bytes").value_or(0);
        describe_copy(event.text("name"), row);
      });
    } else if (is("gpu_memset", "Memset")) {
      add_work<MemsetRow>(event,
                          [&](MemsetRow& row) { row.bytes = event.integer("bytes").value_or(0); });
    } else if (is("cuda_runtime", "Runtime") || is("cuda_driver")) {
      hold_call(event);
    } else if (is("cuda_sync")) {
      add_sync(event);
    } else if (is("python_function")) {
      stacks_.add(event, KinetoStacks::Kind::kPython);
    } else if (is("overhead")) {
      OverheadRow row{.kind = overhead_kind(event.text("name"))};
      if (read_times(event, row)) overheads_.push_back(row);
    } else if (event.text("name").starts_with("ProfilerStep#")) {
      if (!is("gpu_user_annotation")) add_range(event);
    } else if (is("user_annotation")) {
      add_range(event);
      stacks_.add(event, KinetoStacks::Kind::kAnnotation);
    } else if (is("cpu_op", "Operator")) {
      stacks_.add(event, KinetoStacks::Kind::kOperator);
      if (is_backward_operator(event.text("name")) || event.integer("Fwd thread id") > 0)
        builder_.mark_backward_thread(0, event.integer("tid").value_or(0));
    }
  }

  Evidence finish() {
    if (events_ == 0) throw Error("it is JSON, but has no traceEvents");
    builder_.add(ProcessRow{.pid = pid_, .rank = rank_, .complete = 1});
    for (const auto& [group, size] : groups_)
      builder_.add(CommunicatorRow{0, group, size, rank_.value_or(-1)});
    stacks_.finish();
    const bool names_loading = add_overheads();
    for (; !calls_.empty(); calls_.pop_front()) add_call(calls_.front());
    return {.event_links = !targets_.empty(),
            .driver_overheads = names_loading,
            .between_calls = Evidence::BetweenCalls::kOperators};
  }

 private:
  struct HeldCall {
    Ns start = 0;
    Ns duration = 0;
    Int thread = 0;
    Int correlation = 0;
    Interner::Api api{};
  };

  // They name no thread, so each is that of the call in which it began.
  bool add_overheads() {
    if (overheads_.empty()) return false;
    std::ranges::stable_sort(calls_, {}, &HeldCall::start);
    bool names_loading = false;
    for (OverheadRow row : overheads_) {
      constexpr int kMostThreads = 16;
      auto call = std::ranges::upper_bound(calls_, row.start, {}, &HeldCall::start);
      for (int i = 0; i < kMostThreads && call != calls_.begin(); ++i) {
        --call;
        const auto lead = static_cast<std::uint64_t>(row.start) - call->start;
        if (call->duration < std::max<Ns>(1, row.duration) ||
            lead >= static_cast<std::uint64_t>(call->duration))
          continue;
        row.thread = call->thread;
        builder_.add(row);
        names_loading = names_loading || row.kind == OverheadKind::kFunctionLoad;
        break;
      }
    }
    return names_loading;
  }

  template <class Row>
  bool read_times(const JsonObject& event, Row& row) {
    const MaybeInt start = event.nanoseconds("ts");
    const MaybeInt duration = event.nanoseconds("dur");
    if (!start || !duration || (*start == 0 && *duration == 0)) {
      builder_.reject("they have no times");
      return false;
    }
    row.start = *start;
    row.duration = *duration;
    return true;
  }

  // Context numbers are missing from some files, and one context for each device is all but
  // certain.
  static Int context_of(const JsonObject& event) {
    return event.integer("device").value_or(event.integer("pid").value_or(0));
  }

  template <class Row, class Fill>
  void add_work(const JsonObject& event, Fill fill) {
    Row row;
    if (!read_times(event, row)) return;
    row.correlation = event.integer("correlation").value_or(0);
    row.device = row.context = context_of(event);
    row.stream = event.integer("stream").value_or(event.integer("tid").value_or(0));
    if (const MaybeInt node = event.integer("graph node id"); node != 0) row.graph_node = node;
    row.channel = applicable(event.integer("channel"));
    fill(row);
    builder_.add(row);
  }

  void add_kernel(const JsonObject& event) {
    add_work<KernelRow>(event, [&](KernelRow& row) {
      const auto number = [&](std::string_view key, int index = 0) {
        return event.integer(key, index).value_or(0);
      };
      add_collective(event, row.correlation);
      const std::string_view name = event.text("name");
      auto known = kernel_names_.find(name);
      if (known == kernel_names_.end())
        known = kernel_names_.emplace(name, kernel_names_.size()).first;
      row.shape = ids_.shape(known->second,
                             {0, 0, name, number("grid", 0), number("grid", 1), number("grid", 2),
                              number("block", 0), number("block", 1), number("block", 2),
                              number("registers per thread"), number("shared memory")});
    });
  }

  // Since PyTorch 2.2. Peers are given by their rank in the job.
  void add_collective(const JsonObject& kernel, Int correlation) {
    const std::string_view name = kernel.text("Collective name");
    if (name.empty()) return;
    constexpr Int kMostElements = Int{1} << 48;
    CollectiveRow row{
        .kind = collective_named(name),
        .bytes = std::clamp<Int>(kernel.integer("In msg nelems").value_or(0), 0, kMostElements) *
                 bytes_of(kernel.text("dtype"))};
    if (is_point_to_point(row.kind))
      row.peer = kernel.integer(row.kind == CollectiveKind::kSend ? "Dst Rank" : "Src Rank");
    if (const std::string_view group = kernel.text("Process Group Name"); !group.empty()) {
      const std::string identity = std::string(group).append(kernel.text("Process Group Ranks"));
      row.communicator = static_cast<Int>(std::hash<std::string>()(identity));
      groups_[*row.communicator] = kernel.integer("Group size").value_or(0);
    }
    builder_.describe_kernel(correlation, row);
  }

  void hold_call(const JsonObject& event) {
    HeldCall call;
    if (!read_times(event, call)) return;
    call.api = ids_.api(0, event.text("name"));
    if (!call.api.worth_keeping(call.duration)) return;
    pid_ = event.integer("pid").value_or(0);
    call.thread = event.integer("tid").value_or(0);
    call.correlation = event.integer("correlation").value_or(0);
    calls_.push_back(call);
  }

  void add_call(const HeldCall& call) {
    const CallKind kind = call.api.kind;
    CallRow row{.thread = call.thread,
                .correlation = call.correlation,
                .start = call.start,
                .duration = call.duration,
                .api = call.api.id,
                .stack = stacks_.stack_at(call.thread, call.start),
                // The trace does not say how a query ended, so none is taken for a wait.
                .result = is_query(kind) ? kNotReady : 0};
    if (is_sync(kind) || kind == CallKind::kStreamWait || kind == CallKind::kEventRecord) {
      if (const auto target = targets_.find(call.correlation); target != targets_.end())
        std::tie(row.context, row.stream, row.event) = target->second;
    }
    builder_.add(row);
  }

  // A wait names the call that recorded its event, so that call's id serves as the event.
  void add_sync(const JsonObject& event) {
    const auto id = [&](std::string_view key) { return applicable(event.integer(key)); };
    const MaybeInt record = id("wait_on_cuda_event_record_corr_id");
    targets_[id("correlation").value_or(0)] = {context_of(event), id("stream"), record};
    if (record) targets_[*record] = {context_of(event), id("wait_on_stream"), record};
  }

  void add_range(const JsonObject& event) {
    RangeRow row{.thread = event.integer("tid").value_or(0), .name = event.text("name")};
    // One name for all steps, so that --range takes them as repeats.
    if (row.name.starts_with("ProfilerStep#")) row.name = "ProfilerStep";
    if (read_times(event, row)) builder_.add(row);
  }

  TraceBuilder& builder_;
  Interner ids_;
  std::map<std::string, Int, std::less<>> kernel_names_;
  KinetoStacks stacks_;
  // Held until later events have said where they went, and what they were made in.
  std::deque<HeldCall> calls_;
  std::vector<OverheadRow> overheads_;
  std::unordered_map<Int, std::tuple<MaybeInt, MaybeInt, MaybeInt>> targets_;
  std::map<Int, Int> groups_;  // their sizes
  Int pid_ = 0;
  MaybeInt rank_;
  Int events_ = 0;
};

}  // namespace

bool may_be_kineto(std::string_view first_bytes) {
  const std::size_t first = first_bytes.find_first_not_of("\xef\xbb\xbf \t\r\n");
  return first == std::string_view::npos || first_bytes[first] == '{' || first_bytes[first] == '[';
}

Evidence import_kineto(const std::filesystem::path& path, TraceBuilder& builder) {
  Importer importer(builder);
  for_each_json_object(path, [&](std::string_view list, const JsonObject& object) {
    if (list == "traceEvents") importer.add_event(object);
    if (list == "deviceProperties") importer.add_device(object);
    if (list == kJobMember) importer.add_job(object);
  });
  return importer.finish();
}

}  // namespace streamcheck

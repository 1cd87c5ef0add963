#include "tests/scenario.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "src/report/words/words.h"

namespace streamcheck {

Scenario::Scenario(Int copy_engines) : copy_engines_(copy_engines) { in_process(0); }

void Scenario::in_process(Int process) {
  process_ = process;
  add(ProcessRow{.process = process,
                 .pid = 100 + process,
                 .command = "app",
                 .rank = process > 0 ? MaybeInt(process) : MaybeInt(),
                 .cupti_version = 1,
                 .complete = 1});
  add(DeviceRow{process, 0, "Test GPU", "uuid", 9, 0, 100, 64, 32, 65536, 65536, copy_engines_,
                50 * kSecond});
  add(StreamRow{process, 1, kNullStream, StreamKind::kLegacy});
  add(ModuleRow{process, 0, "app"});
  for (std::size_t i = 0; i < spellings(CallKind{}).size(); ++i) {
    const auto kind = static_cast<CallKind>(i);
    add(ApiRow{process, static_cast<Int>(i), spelling(kind), kind});
  }
}

Int Scenario::stream(StreamKind kind, Int priority) {
  add(StreamRow{process_, 1, ++last_stream_, kind, priority});
  return last_stream_;
}

void Scenario::note_line(Int line) {
  if (std::exchange(lines_[{process_, line}], true)) return;
  add(FrameRow{process_, line, 1, 0, line});
  add(SymbolRow{process_, 0, line, 0, "main", 0, "app.cu", line});
}

Int Scenario::buffer(Int bytes, MemoryKind memory, Int line) {
  if (buffers_.empty()) add(SettingRow{process_, kAddressesSetting, "1"});
  const Int address = (std::ssize(buffers_) + 1) << 32;
  buffers_[address] = bytes;
  note_line(line);
  if (memory != MemoryKind::kPageable)
    add(AllocationRow{process_, 0, address, bytes, memory, line});
  return address;
}

void Scenario::watch(Int buffer, Time time, WatchEvent event) {
  add(SettingRow{process_, kDataSetting, "1"});
  add(WatchRow{process_, time.count(), buffer, buffers_.at(buffer), event});
}

MaybeInt Scenario::operands(const GpuWork& work, bool of_kernel) {
  if (work.reads.empty() && work.writes.empty()) return std::nullopt;
  const auto [entry, is_new] =
      operands_.try_emplace({work.reads, work.writes, of_kernel ? 0 : work.bytes},
                            kNoAddresses + 1 + std::ssize(operands_));
  const Int set = entry->second;
  if (!is_new) return set;
  Int parameter = 0;
  const auto add_all = [&](const std::vector<Int>& addresses, Role role) {
    for (const Int address : addresses) {
      add(of_kernel ? OperandRow{process_, set, Role::kArgument, address, 0, parameter++}
                    : OperandRow{process_, set, role, address, work.bytes});
    }
  };
  add_all(work.reads, Role::kSource);
  add_all(work.writes, Role::kDestination);
  return set;
}

void Scenario::call(CallKind kind, const TimedCall& call) {
  note_line(call.line);
  Int api = static_cast<Int>(kind);
  if (!call.api.empty()) {
    const auto [entry, is_new] = apis_.try_emplace(call.api, spellings(kind).size() + apis_.size());
    api = entry->second;
    if (is_new) add(ApiRow{process_, api, call.api, kind});
  }
  add(CallRow{.process = process_,
              .thread = call.thread,
              .correlation = ++correlation_,
              .start = call.at.count(),
              .duration = (call.until.value_or(call.at + 2us) - call.at).count(),
              .api = api,
              .stack = call.line,
              .context = 1,
              .stream = call.stream,
              .event = call.event,
              .result = call.result,
              .repeats = call.repeats});
}

void Scenario::issue(CallKind kind, const GpuWork& work) {
  const MaybeInt set = operands(work, kind == CallKind::kLaunch);
  call(kind, {.at = work.issued,
              .until = work.returned.value_or(work.issued + 3us),
              .thread = work.thread,
              .line = work.line,
              .api = work.api});
  std::get<CallRow>(rows.back()).operands = set;
  if (!work.hash) return;
  add(SettingRow{process_, kDataSetting, "1"});
  add(HashRow{process_, correlation_, *work.hash, work.hash});
}

WorkRow Scenario::work_row(Int stream, const GpuWork& work) const {
  return {process_, correlation_, work.start.count(),           work.length.count(), 0,
          1,        stream,       work.channel.value_or(stream)};
}

Int Scenario::shape(const GpuWork& work) {
  std::vector<std::string_view> types(work.reads.size(), "float const*");
  types.resize(types.size() + work.writes.size(), "float*");
  const std::string name = types.empty() || work.name.ends_with(')')
                               ? work.name
                               : fmt::format("{}({})", work.name, fmt::join(types, ", "));
  const auto [entry, is_new] =
      shapes_.try_emplace({process_, name, work.blocks, work.local_pool}, std::ssize(shapes_));
  if (is_new) {
    add(ShapeRow{.process = process_,
                 .shape = entry->second,
                 .name = std::get<1>(entry->first),
                 .grid_x = work.blocks,
                 .block_x = 64,
                 .registers = 16,
                 .local_pool_bytes = work.local_pool});
  }
  return entry->second;
}

void Scenario::kernel(Int stream, const GpuWork& work) {
  issue(CallKind::kLaunch, work);
  add(KernelRow{work_row(stream, work), shape(work)});
}

void Scenario::graph_node(Int node, Int stream, const GpuWork& work) {
  KernelRow row{work_row(stream, work), shape(work)};
  row.graph_node = node;
  add(row);
  if (const MaybeInt set = operands(work, /*of_kernel=*/true); set && nodes_.insert(node).second) {
    note_line(work.line);
    add(GraphNodeRow{process_, node, set, work.line});
  }
}

void Scenario::copy(Int stream, const GpuWork& work, Direction direction) {
  issue(work.blocking ? CallKind::kCopy : CallKind::kCopyAsync, work);
  add(CopyRow{work_row(stream, work), work.bytes, direction,
              direction == Direction::kUpload ? work.memory : MemoryKind::kDevice,
              direction == Direction::kDownload ? work.memory : MemoryKind::kDevice});
}

void Scenario::memset(Int stream, const GpuWork& work) {
  issue(CallKind::kMemset, work);
  add(MemsetRow{work_row(stream, work), work.bytes});
}

void Scenario::through(Int line, std::string_view module, std::string_view function) {
  add(ModuleRow{process_, line, module});
  add(FrameRow{process_, line, 0, line, 0});
  add(SymbolRow{process_, line, 0, 0, function});
}

void Scenario::range(const std::string& name, Time start, Time end) {
  add(RangeRow{process_, 1, start.count(), (end - start).count(), names_.emplace_back(name)});
}

void Scenario::sample(Time start, Time end, const Doing& doing) {
  std::vector<SourceLine> stack = doing.inside;
  if (doing.line != 0) stack.insert(stack.begin(), {"main", "app.cu", doing.line});
  MaybeInt frame;
  for (const SourceLine& code : stack) {
    add(SampleFrameRow{process_,
                       ++sampled_frames_,
                       frame,
                       {},
                       0,
                       names_.emplace_back(code.function),
                       names_.emplace_back(code.file),
                       code.line});
    frame = sampled_frames_;
  }
  for (Time at = std::chrono::ceil<std::chrono::milliseconds>(start); at < end; at += 1ms) {
    add(SampleRow{process_, doing.thread, at.count(), 0, kMillisecond, frame, doing.state,
                  doing.holder, doing.child ? 1 : 0});
  }
}

Trace Scenario::trace() const {
  TraceBuilder builder;
  for (const AnyRow& row : rows) std::visit([&](const auto& one) { builder.add(one); }, row);
  return std::move(builder).finish(evidence);
}

GpuWork Host::placed(Int stream, GpuWork work) {
  work.thread = thread_;
  work.issued = now;
  work.start = std::max(now + 5us, free_at[stream] + 1us);
  free_at[stream] = work.start + work.length;
  if (work.blocking) work.returned = free_at[stream] + 2us;
  now = work.returned.value_or(now + 3us) + 1us;
  return work;
}

void Host::call(CallKind kind, Time length, TimedCall call) {
  call.thread = thread_;
  call.at = now;
  call.until = now + length;
  run_.call(kind, call);
  now += length + 1us;
}

void Host::sync(MaybeInt stream, Int line) {
  Time done = now;
  for (const auto& [number, time] : free_at) {
    if (!stream || number == stream) done = std::max(done, time);
  }
  call(stream ? CallKind::kStreamSync : CallKind::kDeviceSync, done + 2us - now,
       {.stream = stream, .line = line});
}

void Host::read_back(Int stream, Int line) {
  copy(stream, Direction::kDownload, {.length = 1us, .line = line, .bytes = 4});
  sync(stream, line);
}

Model model_of(const Trace& trace) { return *analyze(trace, {.depth = Depth::kModel}).model; }

Analysis overlap_of(const Trace& trace, const WindowRequest& window) {
  return analyze(trace, {.window = window, .depth = Depth::kOverlap});
}

Diagnosis diagnose(const Trace& trace, const WindowRequest& window) {
  return analyze(trace, {.window = window}).diagnosis.value();
}

testing::Matcher<Ns> IsAbout(Time time) {
  const Ns slack = std::max<Ns>(60 * kMicrosecond, time.count() / 50);
  return testing::AllOf(testing::Ge(time.count() - slack), testing::Le(time.count() + slack));
}

testing::Matcher<const Finding&> HasCause(std::string_view cause) {
  return testing::Field("cause", &Finding::cause, cause);
}

testing::Matcher<const Finding&> IsFinding(std::string_view cause, Time gain) {
  return testing::AllOf(
      HasCause(cause),
      testing::Field(&Finding::gain, testing::Field("low gain", &Gain::low, IsAbout(gain))));
}

testing::Matcher<const Finding&> HasSafety(Safety safety, const std::string& words) {
  return testing::AllOf(
      testing::Field(&Finding::assessment,
                     testing::Optional(testing::Field("safety", &Assessment::safety, safety))),
      testing::Field(&Finding::advice, testing::Field("fix", &Advice::fix, HasSubstr(words))));
}

testing::Matcher<const Doubt&> HasDoubt(const std::string& words) {
  return testing::Field("text", &Doubt::text, HasSubstr(words));
}

testing::Matcher<const Finding&> SpeedsUp(std::string_view cause, double factor) {
  return testing::AllOf(
      HasCause(cause),
      testing::Property("speed-up", &Finding::speedup, testing::DoubleNear(factor, factor / 20)));
}

void PrintTo(const Finding& finding, std::ostream* out) {
  *out << finding.cause << " gains " << finding.gain.low << " to " << finding.gain.high
       << ", marginally " << finding.marginal_gain << ", " << finding.speedup() << "x; "
       << safety_text(finding) << "; " << finding.advice.fix;
}

}  // namespace streamcheck

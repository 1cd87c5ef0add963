#include "src/report/html/page_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "analyzer/blame/host_activity.h"
#include "base/text.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostCalls = 100'000;
constexpr std::size_t kMostGaps = 4'000;
// Less is the ordinary distance between two launches.
constexpr Ns kLeastGap = 20 * kMicrosecond;

// A time in which a GPU had nothing to do.
struct Gap {
  Ns start = 0;
  WorkId next{};
};

// What the thread that ended the gap did in it.
std::vector<HostShare> host_under(const Model& model, const Gap& gap) {
  const Program& program = model.program;
  const Ns end = program.work[gap.next].start;
  Activity activity(model);
  for (HostCallId id = program.work[gap.next].call; id && program.calls[id].end > gap.start;
       id = program.calls[id].previous) {
    const HostCall& call = program.calls[id];
    if (!call.label) continue;
    const SiteId site = program.label(call).site;
    const Stretch before = gap_of(program, id);
    const Stretch between{std::max(before.from, gap.start), std::min(before.to, end)};
    std::vector<Glimpse> glimpses;
    Ns seen = 0;
    if (between.to > between.from) {
      for_each_glimpse(model, call, call.thread, between,
                       [&](const Glimpse& one) { seen += glimpses.emplace_back(one).weight; });
    }
    // A sample stands for more time than a short gap has.
    for (const Glimpse& one : glimpses)
      activity.add(one.sample.frame, one.sample.state, site,
                   scaled(between.to - between.from, share(one.weight, seen)));
    if (seen == 0) activity.add({}, HostState::kUnknown, site, between.to - between.from);
    activity.add({}, HostState::kCuda, site,
                 std::min(call.end, end) - std::max(call.start, gap.start));
  }
  return activity.shares();
}

std::string brief_text(const HostShare& one) {
  const SourceLine& code = one.code;
  if (one.stack.empty() && !code.file.empty()) return file_and_line(code.file, code.line);
  return code.function.empty() ? one.module : code.function;
}

class Builder {
 public:
  Builder(const Report& report, const Blame& blame, const Detail& detail, const Lanes& lanes)
      : trace_(report.trace),
        model_(*report.model),
        program_(model_.program),
        loop_(marked_loop(*report.diagnosis)),
        blame_(blame),
        detail_(detail),
        lanes_(lanes),
        shown_calls_(program_.calls.size()),
        site_numbers_(trace_.sites.size(), -1) {}

  Json run() {
    Json json{{"length", program_.length},
              {"stretches", detail_.stretches},
              {"streams",
               array_of(lanes_.streams, [&](StreamId id) { return stream_name(trace_, id); })}};
    json["ops"] = operations();
    json["calls"] = calls();
    json["gaps"] = gaps();
    json["threads"] = threads_;
    json["gpus"] = gpus_;
    json["sites"] = sites_;
    json["texts"] = texts_;
    Json& reasons = json["reasons"];
    for (std::size_t i = 0; i < kReasonCount; ++i)
      reasons.push_back({spelling(static_cast<Reason>(i)), reason_text(static_cast<Reason>(i))});
    json["spans"] = array_of(program_.folded.spans, [&](const Window::Span& span) {
      return Json{span.offset, program_.folded.whole_time(span.offset)};
    });
    return json;
  }

 private:
  Int text(const std::string& words) {
    const auto [entry, is_new] = text_numbers_.try_emplace(words, std::ssize(texts_));
    if (is_new) texts_.push_back(words);
    return entry->second;
  }

  Int site(SiteId id) {
    if (!id) return -1;
    if (site_numbers_[id] < 0) {
      site_numbers_[id] = std::ssize(sites_);
      sites_.push_back(
          {{"place", site_text(trace_.sites[id])}, {"source", trace_.sites[id].source}});
    }
    return site_numbers_[id];
  }

  bool is_detailed(Ns from, Ns to) const {
    return std::ranges::any_of(detail_.stretches, [&](const auto& stretch) {
      return to >= stretch.first && from <= stretch.second;
    });
  }

  // The short name and the whole one.
  std::pair<Int, Int> names_of(WorkId id) {
    const ShapeId shape = program_.op(id).shape;
    if (!shape) {
      const Int name = text(work_name(work_fact(model_, id)));
      return {name, name};
    }
    const NameId whole = trace_.shapes[shape].name;
    const auto [known, is_new] = kernel_names_.try_emplace(whole);
    if (is_new) known->second = {text(work_name(work_fact(model_, id))), text(trace_.names[whole])};
    return known->second;
  }

  Json operations() {
    constexpr int kCommunication = 3;  // after the kinds of operations
    return array_of(detail_.work, [&](WorkId id) {
      const Operation& op = program_.op(id);
      const Work& work = program_.work[id];
      const Slice wait = blame_.main_slice(id);
      const auto [name, whole_name] = names_of(id);
      shown_calls_[work.call] = true;
      if (wait.call) shown_calls_[wait.call] = true;
      return Json{id.value,
                  work.op.value,
                  lanes_.of_stream[op.stream],
                  program_.communicates(id) ? kCommunication : static_cast<int>(op.kind),
                  name,
                  whole_name,
                  site(site_of(model_, id)),
                  loop_ != nullptr ? loop_->step_of(work.call) : -1,
                  work.start,
                  work.length(),
                  work.start - blame_.waiting_since(id),
                  static_cast<int>(wait.reason),
                  number_of(wait.work),
                  number_of(wait.call),
                  work.call.value};
    });
  }

  Json calls() {
    Json rows = Json::array();
    std::map<ThreadId, Int> lanes;
    std::map<LabelId, Int> names;
    for (const HostCallId id : program_.calls.ids()) {
      const HostCall& call = program_.calls[id];
      // A wait after the last work holds nothing up, and should not draw the eye.
      const bool holds_up = (call.blocked() > 0 || call.stall == Reason::kPageable) &&
                            call.first_work.value < program_.work.size();
      const bool wanted = shown_calls_[id] || (is_detailed(call.start, call.end) &&
                                               (holds_up || rows.size() < kMostCalls));
      if (!call.label || !wanted) continue;
      const auto [lane, new_lane] = lanes.try_emplace(call.thread, std::ssize(lanes));
      if (new_lane) threads_.push_back(thread_name(trace_, call.thread));
      const auto [name, new_name] = names.try_emplace(call.label);
      if (new_name) name->second = text(std::string(call_name(model_, id)));
      rows.push_back({id.value, lane->second, name->second, site(program_.label(call).site),
                      call.start, call.end - call.start,
                      static_cast<int>(holds_up ? call.stall : Reason::kNone)});
    }
    return rows;
  }

  Json gaps() {
    std::vector<Gap> found;
    Table<DeviceId, Ns> reached(trace_.devices.size());
    for (const WorkId id : program_.work_by_start) {
      const Work& work = program_.work[id];
      Ns& end = reached[trace_.device_of(program_.op(id).stream)];
      if (work.start - end >= kLeastGap && is_detailed(end, work.start)) found.push_back({end, id});
      end = std::max(end, work.end);
    }
    const auto length = [&](const Gap& gap) { return program_.work[gap.next].start - gap.start; };
    std::ranges::stable_sort(found, std::greater(), length);
    found.resize(std::min(found.size(), kMostGaps));
    std::ranges::stable_sort(found, {}, &Gap::start);
    std::map<DeviceId, Int> lanes;
    return array_of(found, [&](const Gap& gap) {
      const DeviceId device = trace_.device_of(program_.op(gap.next).stream);
      const auto [lane, is_new] = lanes.try_emplace(device, std::ssize(lanes));
      if (is_new)
        gpus_.push_back(trace_.devices.size() > 1
                            ? fmt::format("GPU {}", trace_.devices[device].number)
                            : "GPU");
      const std::vector<HostShare> shares = host_under(model_, gap);
      return Json{
          gap.next.value,          lane->second, text(shares.empty() ? "" : brief_text(shares[0])),
          text(host_text(shares)), gap.start,    length(gap)};
    });
  }

  const Trace& trace_;
  const Model& model_;
  const Program& program_;
  const Loop* loop_;
  const Blame& blame_;
  const Detail& detail_;
  const Lanes& lanes_;
  Table<HostCallId, bool> shown_calls_;
  std::vector<std::string> threads_;
  std::vector<std::string> gpus_;
  Json sites_ = Json::array();
  Table<SiteId, Int> site_numbers_;
  std::vector<std::string> texts_;
  std::map<std::string, Int> text_numbers_;
  std::map<NameId, std::pair<Int, Int>> kernel_names_;
};

}  // namespace

const Loop* marked_loop(const Diagnosis& diagnosis) {
  const Loop* loop = diagnosis.loop_of(diagnosis.scope ? diagnosis.scope : diagnosis.loops.main);
  return loop != nullptr && loop->count() > 1 ? loop : nullptr;
}

Json page_timeline(const Report& report, const Blame& blame, const Detail& detail,
                   const Lanes& lanes) {
  return Builder(report, blame, detail, lanes).run();
}

}  // namespace streamcheck

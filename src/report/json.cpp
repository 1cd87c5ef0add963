#include "src/report/json.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "analyzer/statistics.h"

namespace streamcheck {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchemaVersion = 1;

template <class Items, class Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json site_json(const Site& site, Int calls) {
  return {{"file", or_null(std::filesystem::path(site.file).filename())},
          {"line", site.file.empty() ? Json() : Json(site.line)},
          {"function", or_null(site.function)},
          {"path", or_null(site.file)},
          {"source", or_null(site.source)},
          {"module", or_null(site.module)},
          {"offset", site.file.empty() && !site.module.empty() ? Json(site.offset) : Json()},
          {"library", or_null(site.library)},
          {"backward", site.backward},
          {"calls", calls}};
}

Json finding_json(const Report& report, const Finding& finding) {
  const Int steps = report.step_count();
  return {{"cause", finding.cause},
          {"gain_ns", finding.gain.low},
          {"gain_low_ns", finding.gain.least()},
          {"gain_high_ns", finding.gain.most()},
          {"marginal_gain_ns", finding.marginal.low},
          {"gain_per_step_ns",
           steps > 1 && !finding.paid_once ? Json(finding.gain.low / steps) : Json()},
          {"gain_without_recorder_ns",
           finding.gain_without_recorder ? Json(*finding.gain_without_recorder) : Json()},
          {"hidden_by", or_null(std::string(finding.hidden_by))},
          {"paid_once", finding.paid_once},
          {"upper_bound", finding.advice.upper_bound},
          {"inferred", finding.advice.inferred},
          {"calls", finding.calls},
          {"sites", array_of(finding.sites,
                             [&](const SiteUse& use) {
                               return site_json(report.trace.sites[use.site], use.calls);
                             })},
          {"headline", finding.advice.headline},
          {"evidence", finding.advice.evidence},
          {"fix", finding.advice.fix},
          {"check", finding.advice.check}};
}

void add_diagnosis(const Report& report, const Diagnosis& diagnosis, Json& json) {
  json["verdict"] = diagnosis.serialized ? "serialized" : "nothing-to-gain";
  json["replay_ns"] = diagnosis.replay;
  json["findings"] = array_of(
      diagnosis.findings, [&](const Finding& finding) { return finding_json(report, finding); });
  json["combined_gain_ns"] = diagnosis.combined.low;
  json["combined_gain_low_ns"] = diagnosis.combined.least();
  json["combined_gain_high_ns"] = diagnosis.combined.most();
  json["steady_state"] = diagnosis.steady;
  if (const auto& found = diagnosis.steps) {
    json["steps"] = {{"count", report.step_count()},
                     {"median_ns", found->median_step},
                     {"warm_up_ns", found->from}};
  }
  json["steady_gain_ns"] = diagnosis.decisive.low;
  json["limits"] = array_of(diagnosis.limits, [](const Limit& limit) {
    return Json{{"cause", limit.cause}, {"utilization", limit.utilization}, {"text", limit.text}};
  });
  json["unexplained_ns"] = diagnosis.unexplained;
  json["recorder_cost_ns"] = diagnosis.recorder_cost;
  Json& waits = json["waits_ns"] = Json::object();
  for (std::size_t i = 0; i < diagnosis.waits.size(); ++i) {
    if (diagnosis.waits[i] > 0)
      waits[std::string(spelling(static_cast<Reason>(i)))] = diagnosis.waits[i];
  }
  json["not_checked"] = array_of(diagnosis.not_checked, [](const NotChecked& skipped) {
    return Json{{"cause", skipped.cause}, {"reason", skipped.reason}};
  });
}

Json total_json(Json json, const WorkTotal& total) {
  json.update(
      {{"count", total.count}, {"total_ns", total.total}, {"longest_ns", total.longest_time}});
  return json;
}

void add_overlap(const Report& report, Json& json) {
  const Trace& trace = report.trace;
  json["devices"] = array_of(report.overlap.devices, [&](const DeviceOverlap& device) {
    return Json{{"device", trace.devices[device.device].number},
                {"name", or_null(trace.devices[device.device].name)},
                {"kernels", device.kernels},
                {"copies", device.copies},
                {"memsets", device.memsets},
                {"busy_ns", device.busy},
                {"kernel_kernel_ns", device.kernel_kernel},
                {"copy_kernel_ns", device.copy_kernel},
                {"copy_copy_ns", device.copy_copy}};
  });
  json["streams"] = array_of(report.overlap.streams, [&](const StreamUse& use) {
    const Stream& stream = trace.streams[use.stream];
    return Json{{"stream", stream.number},
                {"kind", spelling(stream.kind)},
                {"device", trace.devices[trace.device_of(use.stream)].number},
                {"pid", trace.processes[trace.contexts[stream.context].process].pid},
                {"kernels", use.kernels},
                {"copies", use.copies},
                {"memsets", use.memsets},
                {"busy_ns", use.busy.total()}};
  });
  json["longest_kernels"] = array_of(report.overlap.kernels, [&](const WorkTotal& total) {
    return total_json({{"name", trace.names[trace.shapes[trace.ops[total.longest].shape].name]}},
                      total);
  });
  json["longest_copies"] = array_of(report.overlap.copies, [&](const WorkTotal& total) {
    const Operation& op = trace.ops[total.longest];
    return total_json({{"direction", spelling(op.direction)},
                       {"host_memory", spelling(op.host_memory)},
                       {"bytes", total.bytes}},
                      total);
  });
}

}  // namespace

std::string json_report(const Report& report) {
  Json json{{"schema_version", kSchemaVersion},
            {"trace", report.file},
            {"window_ns", report.window.length()}};
  if (const std::vector<Ns>& steps = report.window.steps; !steps.empty()) {
    json["steps"] = {{"count", steps.size()}, {"median_ns", median(steps)}};
  }
  if (report.diagnosis) add_diagnosis(report, *report.diagnosis, json);
  add_overlap(report, json);
  json["warnings"] = report.warnings();
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace streamcheck

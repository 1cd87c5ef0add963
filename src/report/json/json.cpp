#include "src/report/json/json.h"

#include "base/statistics.h"
#include "src/report/json/json_values.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

Json conflicts_json(const Finding& finding) {
  return finding.assessment ? array_of(finding.assessment->conflicts, conflict_json)
                            : Json::array();
}

Json host_json(const HostShare& part) {
  Json json = line_json(part.code);
  json.update({{"module", or_null(part.module)},
               {"state", spelling(part.state)},
               {"share", part.share},
               {"stack", part.stack}});
  return json;
}

Json finding_json(const Report& report, const Finding& finding) {
  const Loop* loop = report.diagnosis->loop_of(finding.phase);
  const Forecast& alone = finding.alone;
  return {{"cause", finding.cause},
          {"gain_ns", finding.gain.low},
          {"gain_low_ns", finding.gain.least()},
          {"gain_high_ns", finding.gain.most()},
          {"marginal_gain_ns", finding.marginal_gain},
          {"gain_per_step_ns",
           loop != nullptr && loop->count() > 1 ? Json(finding.gain_per_step) : Json()},
          {"speedup", finding.speedup()},
          {"speedup_low", alone.speedup(alone.gain.least())},
          {"speedup_high", alone.speedup(alone.gain.most())},
          {"phase", finding.phase ? Json(finding.phase.value) : Json()},
          {"every_steps", finding.every > 0 ? Json(finding.every) : Json()},
          {"gain_without_recorder_ns", or_null(finding.gain_without_recorder)},
          {"hidden_by", or_null(std::string(finding.hidden_by))},
          {"paid_once", finding.paid_once},
          {"upper_bound", finding.advice.upper_bound},
          {"inferred", finding.advice.inferred},
          {"calls", finding.calls},
          {"rank", or_null(finding.rank)},
          {"own_cause", or_null(std::string(finding.own_cause))},
          {"traces", finding.traces},
          {"trace", finding.elsewhere.empty() ? report.file : finding.elsewhere},
          {"sites", array_of(finding.sites,
                             [&](const SiteUse& use) {
                               Json site = site_json(report.trace.sites[use.site]);
                               site["calls"] = use.calls;
                               return site;
                             })},
          {"headline", remark_text(finding.advice.headline)},
          {"evidence", evidence_text(finding.advice.evidence)},
          {"host", array_of(finding.host, host_json)},
          {"safety", finding.assessment ? Json(spelling(finding.assessment->safety)) : Json()},
          {"safety_text", or_null(safety_text(finding))},
          {"conflicts", conflicts_json(finding)},
          {"fix", finding.advice.fix},
          {"check", finding.advice.check}};
}

std::string_view verdict_name(bool serialized) {
  return serialized ? "serialized" : "nothing-to-gain";
}

Json steps_json(const Loop& loop, const Window& window) {
  Json json{{"count", loop.count_in_run()},
            {"median_ns", loop.median_step},
            {"mean_ns", loop.mean_in_run()},
            {"slow", array_of(loop.slow, [](Int step) { return step + 1; })},
            {"slow_every", loop.slow_every > 0 ? Json(loop.slow_every) : Json()}};
  if (loop.warm_up > 0) json["warm_up_ns"] = window.whole_time(loop.from);
  return json;
}

void add_phases(const Report& report, const Diagnosis& diagnosis, Json& json) {
  const Loops& loops = diagnosis.loops;
  if (loops.main) json["steps"] = steps_json(*loops.main_loop(), report.window);
  json["phases"] = array_of(loops.phases.ids(), [&](PhaseId id) {
    const Phase& phase = loops.phases[id];
    return Json{{"start_ns", report.window.whole_time(phase.start)},
                {"end_ns", report.window.whole_time(phase.end)},
                {"steps", phase.loop ? steps_json(*phase.loop, report.window) : Json()},
                {"verdict", verdict_name(diagnosis.phases[id].most_share() >=
                                         report.request.calibration.worth_fixing)}};
  });
}

void add_diagnosis(const Report& report, const Diagnosis& diagnosis, Json& json) {
  json["verdict"] = verdict_name(report.serialized);
  json["confidence"] = spelling(diagnosis.confidence());
  json["doubts"] = array_of(diagnosis.doubts, [](const Doubt& doubt) { return doubt.text; });
  json["floor_ns"] = diagnosis.floor;
  json["replay_ns"] = diagnosis.replay;
  json["findings"] = array_of(
      diagnosis.findings, [&](const Finding& finding) { return finding_json(report, finding); });
  json["combined_gain_ns"] = diagnosis.combined.low;
  json["combined_gain_low_ns"] = diagnosis.combined.least();
  json["combined_gain_high_ns"] = diagnosis.combined.most();
  const Forecast& forecast = diagnosis.forecast;
  json["combined_speedup"] = forecast.speedup(forecast.gain.low);
  json["combined_speedup_high"] = forecast.speedup(forecast.gain.most());
  json["steady_state"] = diagnosis.loops.repeats;
  add_phases(report, diagnosis, json);
  json["steady_gain_ns"] = diagnosis.decisive.low;
  json["limits"] = array_of(diagnosis.limits, [](const Limit& limit) {
    return Json{
        {"cause", limit.cause}, {"utilization", limit.utilization}, {"text", limit_text(limit)}};
  });
  json["unexplained_ns"] = diagnosis.unexplained;
  json["priced_share"] = diagnosis.priced_share;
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

Json concurrency_json(Json json, const Concurrency& figures) {
  json.update({{"kernels", figures.kernels},
               {"copies", figures.copies},
               {"memsets", figures.memsets},
               {"busy_ns", figures.busy},
               {"overlap_ns", figures.overlapped},
               {"kernel_kernel_ns", figures.kernel_kernel},
               {"copy_kernel_ns", figures.copy_kernel},
               {"copy_copy_ns", figures.copy_copy},
               {"communication_ns", figures.communication},
               {"hidden_communication_ns", figures.hidden}});
  return json;
}

void add_job(const Report& report, Json& json) {
  json["devices"] = array_of(report.job.devices, [](const JobDevice& use) {
    return concurrency_json({{"device", use.device.number}, {"name", or_null(use.device.name)}},
                            use);
  });
  const Rank* slowest = &report.job.slowest();
  if (report.communication && !report.communication->late.empty()) {
    const LateRank& late = report.communication->late.front();
    for (const Rank& rank : report.job.ranks) {
      if (rank.pid == late.pid && rank.number == late.rank) slowest = &rank;
    }
  }
  json["processes"] = array_of(report.job.ranks, [&](const Rank& rank) {
    return concurrency_json({{"pid", rank.pid},
                             {"rank", or_null(rank.number)},
                             {"trace", report.files[rank.trace]},
                             {"slowest", &rank == slowest},
                             {"time_ns", rank.length}},
                            rank);
  });
}

Json communication_json(const Communication& job) {
  const auto if_joined = [&](auto member) {
    return job.joined ? Json(*job.joined.*member) : Json();
  };
  using Joined = Communication::Joined;
  return {{"exposed_ns", job.exposed},
          {"transfer_ns", if_joined(&Joined::transfer)},
          {"waiting_ns", if_joined(&Joined::waiting)},
          {"late_ranks", array_of(job.late,
                                  [](const LateRank& late) {
                                    return Json{{"rank", or_null(late.rank)},
                                                {"pid", late.pid},
                                                {"cost_ns", late.cost},
                                                {"late_steps", late.late_steps},
                                                {"steps", late.steps}};
                                  })},
          {"late_rank_changes", job.roams},
          {"matched", if_joined(&Joined::matched)},
          {"matched_by_order", if_joined(&Joined::by_order)},
          {"clock_offset_ns", if_joined(&Joined::clock_offset)},
          {"clock_error_ns", if_joined(&Joined::clock_error)},
          {"recorded_step_ns", if_joined(&Joined::recorded_step)},
          {"replayed_step_ns", if_joined(&Joined::replayed_step)}};
}

void add_ending(const Ending& ending, Json& json) {
  const auto place_json = [](const Ending::Place& place, const Json& more) {
    Json entry{{"pid", place.pid},
               {"rank", or_null(place.rank)},
               {"name", or_null(place.name)},
               {"site", place.site ? site_json(*place.site) : Json()}};
    entry.update(more);
    return entry;
  };
  json["unfinished_collectives"] = array_of(find_hangs(ending), [&](const Hang& hang) {
    const Ending::Progress& stuck = *hang.entered.front();
    return Json{
        {"kind", spelling(stuck.kind)},
        {"sequence", or_null(stuck.sequence)},
        {"entered", array_of(hang.entered,
                             [&](const Ending::Progress* one) {
                               return place_json(
                                   *one, {{"name", spelling(one->kind)}, {"bytes", one->bytes}});
                             })},
        {"absent", array_of(hang.absent,
                            [&](const Ending::Position* one) {
                              return place_json(
                                  *one, {{"state", one->exited ? "exited" : spelling(one->state)}});
                            })},
        {"untraced", hang.untraced},
        {"mismatch", hang.mismatch != nullptr}};
  });
  json["stuck_calls"] = array_of(ending.calls, [&](const Ending::StuckCall& call) {
    return place_json(call, {{"thread", call.thread}, {"duration_ns", call.length}});
  });
  const auto kernels_json = [&](const Ending::Kernels& kernels) {
    return place_json(kernels, {{"count", kernels.count}});
  };
  json["unfinished_kernels"] = array_of(ending.kernels, kernels_json);
  json["lost_kernels"] = array_of(ending.lost, kernels_json);
}

}  // namespace

Json overlap_json(const Report& report) {
  if (report.overview) return Json::parse(report.overview->json);
  Json json;
  const Trace& trace = report.trace;
  json["streams"] = array_of(report.overlap.streams, [&](const StreamUse& use) {
    const Stream& stream = trace.streams[use.stream];
    return Json{{"stream", stream.number},
                {"name", or_null(stream.name)},
                {"kind", spelling(stream.kind)},
                {"device", trace.devices[trace.device_of(use.stream)].number},
                {"pid", trace.processes[trace.contexts[stream.context].process].pid},
                {"kernels", use.kernels},
                {"copies", use.copies},
                {"memsets", use.memsets},
                {"busy_ns", use.busy_time}};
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
  return json;
}

Json conflict_json(const Conflict& conflict) {
  const auto use_json = [](const UseFact& use) {
    return Json{{"text", use_text(use)},
                {"name", use.work ? work_name(*use.work) : "host"},
                {"stream", use.work ? Json(use.work->stream.number) : Json()},
                {"writes", use.writes},
                {"site", use.site ? site_json(*use.site) : Json()}};
  };
  const BufferFact& buffer = conflict.buffer;
  return {{"buffer",
           {{"text", buffer_text(buffer)},
            {"address", buffer.address},
            {"bytes", buffer.bytes > 0 ? Json(buffer.bytes) : Json()},
            {"memory", spelling(buffer.memory)},
            {"site", buffer.site ? site_json(*buffer.site) : Json()}}},
          {"first", use_json(conflict.first)},
          {"second", use_json(conflict.second)},
          {"sureness", spelling(conflict.sureness)},
          {"count", conflict.count}};
}

std::string json_report(const Ending& ending) {
  Json json{{"schema_version", kSchemaVersion}};
  add_ending(ending, json);
  return json_text(json);
}

std::string json_report(const Report& report) {
  Json json{{"schema_version", kSchemaVersion},
            {"trace", report.file},
            {"window_ns", report.window.whole_length()},
            {"folded", report.window.folded}};
  if (const std::vector<Ns>& steps = report.window.marks.lengths; !steps.empty()) {
    json["steps"] = {{"count", report.marked_steps()}, {"median_ns", median(steps)}};
  }
  if (report.diagnosis) add_diagnosis(report, *report.diagnosis, json);
  add_job(report, json);
  if (report.diagnosis)
    json["communication"] =
        report.communication ? communication_json(*report.communication) : Json();
  json.update(overlap_json(report));
  add_ending(report.ending, json);
  json["warnings"] = report.warnings;
  if (report.diagnosis) {
    for (const Doubt& doubt : report.diagnosis->doubts) json["warnings"].push_back(doubt.text);
  }
  return json_text(json);
}

}  // namespace streamcheck

#include "src/report/report.h"

#include <algorithm>
#include <iterator>
#include <mutex>

#include "analyzer/job/job.h"
#include "base/parallel.h"
#include "base/text.h"
#include "src/symbols/symbolize.h"
#include "src/terminal/log.h"
#include "trace/import/load.h"

namespace streamcheck {
namespace {

// Null if its trace had nothing to analyze.
std::unique_ptr<Report> digest_summary(const std::filesystem::path& file,
                                       const AnalysisRequest& request, Digest& digest) {
  Summary summary = read_summary(file);
  digest = std::move(summary.digest);
  if (digest.unusable) return {};
  auto report = std::make_unique<Report>();
  report->file = file;
  report->request = request;
  report->window = std::move(summary.window);
  report->overview = std::move(summary.overview);
  report->trace.evidence.between_calls = summary.between_calls;
  report->trace.sites = digest.findings.sites;
  summary.diagnosis.findings = digest.findings.findings;
  if (request.depth == Depth::kDiagnosis) report->diagnosis = std::move(summary.diagnosis);
  return report;
}

// Makes the diagnosis of the slowest rank's trace that of the job.
void add_others(std::vector<Digest>& digests, Report& report) {
  Diagnosis& diagnosis = *report.diagnosis;
  const std::size_t own = report.job.slowest().trace;
  std::vector<TraceFindings> findings;
  std::vector<Party> parties;
  for (std::size_t i = 0; i < digests.size(); ++i) {
    findings.push_back(std::move(digests[i].findings));
    for (Party& party : digests[i].parties) parties.emplace_back(std::move(party)).trace = i;
    if (i == own) continue;
    for (Doubt& doubt : digests[i].doubts) {
      doubt.text = "in " + report.files[i] + ", " + doubt.text;
      diagnosis.doubts.push_back(std::move(doubt));
    }
  }
  const Calibration& calibration = report.request.calibration;
  merge_findings(findings, own, report.trace.sites, diagnosis);
  report.communication =
      join_ranks({report.job, parties, findings, own, !report.membership.missing_text().empty()},
                 calibration, report.trace.sites, diagnosis);
  report.serialized =
      report.is_joined() ? diagnosis.serialized : std::ranges::any_of(digests, &Digest::serialized);
  std::ranges::stable_sort(diagnosis.doubts, std::greater(), &Doubt::leaves);
  add_sharing(report.job, calibration, diagnosis);
}

}  // namespace

std::unique_ptr<Report> digest_trace(const std::filesystem::path& file,
                                     const AnalysisRequest& request, Progress& progress,
                                     Digest& digest) {
  progress.now("reading " + file.filename().string());
  auto made = std::make_unique<Report>();
  Report& report = *made;
  report.file = file;
  report.request = request;
  report.trace = load_trace(file, name_addresses);
  digest.membership.add(report.trace);
  digest.ending = ending_of(report.trace);
  digest.warnings = report.trace.warnings;
  const std::string operations = count_text(std::ssize(report.trace.ops), "operation");
  try {
    static_cast<Analysis&>(report) = analyze(report.trace, request, [&](Depth depth) {
      if (depth == Depth::kOverlap) progress.now("working out what " + operations + " waited for");
      if (depth == Depth::kDiagnosis) progress.now("replaying the run with each fix");
    });
  } catch (const Error& error) {
    digest.unusable = Error(file.string() + ": " + error.what(), error.hint());
    return {};
  }
  digest.footprint = footprint_of(report.trace, report.window, request.in_job);
  if (const std::optional<Diagnosis>& diagnosis = report.diagnosis) {
    std::ranges::copy_if(diagnosis->doubts, std::back_inserter(digest.doubts),
                         &Doubt::hides_faults);
    digest.serialized = diagnosis->serialized;
    digest.findings = keep_findings(file, *diagnosis, report.trace.sites);
    digest.parties = std::move(report.parties);
  }
  return made;
}

std::unique_ptr<Report> make_report(const std::vector<std::filesystem::path>& files,
                                    const AnalysisRequest& request, Summaries summaries) {
  AnalysisRequest of_each = request;
  of_each.in_job = files.size() > 1;
  Progress progress;
  std::vector<Digest> digests(files.size());
  std::mutex mutex;
  auto made = std::make_unique<Report>();
  std::optional<std::pair<Ns, Int>> slowest;
  parallel_for(files.size(), [&](std::size_t i) {
    try {
      auto one = summaries == Summaries::kAccepted && is_summary(files[i])
                     ? digest_summary(files[i], of_each, digests[i])
                     : digest_trace(files[i], of_each, progress, digests[i]);
      if (digests[i].unusable) return;
      const std::pair pace{Job{digests[i].footprint.ranks, {}}.slowest().own_time(),
                           -static_cast<Int>(i)};
      const std::scoped_lock lock(mutex);
      if (pace > slowest) {
        slowest = pace;
        made = std::move(one);
      }
    } catch (const Error& error) {
      digests[i].unreadable = error;
    }
  });

  Report& report = *made;
  std::vector<Footprint> footprints;
  for (std::size_t i = 0; i < files.size(); ++i) {
    Digest& digest = digests[i];
    if (digest.unreadable) {
      report.warnings.push_back(std::string("left out: ") + digest.unreadable->what());
      digest.doubts.push_back({Confidence::kRough, "nothing could be read", /*hides_faults=*/true});
    }
    report.membership.add(digest.membership);
    report.files.push_back(files[i]);
    report.ending.append(digest.ending);
    for (const std::string& warning : digest.warnings)
      report.warnings.push_back(files.size() > 1 ? files[i].string() + ": " + warning : warning);
    if (digest.unusable)
      report.warnings.push_back(std::string("left out ") + digest.unusable->what());
    footprints.push_back(std::move(digest.footprint));
  }
  if (!slowest) {
    const Digest& first = digests.front();
    if (std::ranges::none_of(digests, [](const Digest& one) { return one.unusable.has_value(); }))
      throw Error(*first.unreadable);
    throw NothingToReport(first.unusable ? *first.unusable : *first.unreadable, report.ending,
                          report.membership);
  }
  if (const std::string missing = report.membership.missing_text();
      files.size() > 1 && !missing.empty())
    report.warnings.push_back(missing);
  report.job = combine(std::move(footprints));
  if (files.size() == 1) {
    for (const DeviceOverlap& device : report.overlap.devices)
      report.job.devices.push_back(
          {device, report.trace.devices[device.device], report.window.length()});
  }
  if (report.diagnosis) add_others(digests, report);
  return made;
}

std::optional<Error> for_each_report(const std::vector<std::filesystem::path>& files,
                                     const AnalysisRequest& request,
                                     std::vector<std::string>& warnings,
                                     const std::function<void(std::unique_ptr<Report>)>& visit) {
  std::vector<Error> errors;
  std::optional<Error> unreadable;
  Membership membership;
  for (const std::filesystem::path& file : files) {
    std::unique_ptr<Report> report;
    try {
      report = make_report({file}, request);
    } catch (const NothingToReport& nothing) {
      membership.add(nothing.membership());
      warnings.push_back(std::string("left out ") + errors.emplace_back(nothing).what());
      continue;
    } catch (const Error& error) {
      if (!unreadable) unreadable = error;
      warnings.push_back(std::string("left out: ") + errors.emplace_back(error).what());
      continue;
    }
    membership.add(report->membership);
    visit(std::move(report));
  }
  if (errors.size() == files.size()) throw Error(errors.front());
  if (const std::string missing = membership.missing_text(); files.size() > 1 && !missing.empty())
    warnings.push_back(missing);
  return unreadable;
}

}  // namespace streamcheck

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

// What is kept of every file.
struct Digest {
  std::optional<Error> unreadable{};
  std::optional<Error> unusable{};
  Footprint footprint{};
  Membership membership{};
  Ending ending{};
  std::vector<std::string> warnings{};
  std::vector<Doubt> doubts{};  // those that the report on a job must have from every trace
  bool serialized = false;
  TraceFindings findings{};
};

// Null if the trace has nothing to analyze.
std::unique_ptr<Report> report_on(const std::filesystem::path& file, const AnalysisRequest& request,
                                  bool one_of_many, Progress& progress, Digest& digest) {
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
  digest.footprint = footprint_of(report.trace, report.window, one_of_many);
  if (const std::optional<Diagnosis>& diagnosis = report.diagnosis) {
    std::ranges::copy_if(diagnosis->doubts, std::back_inserter(digest.doubts),
                         &Doubt::hides_faults);
    digest.serialized = diagnosis->serialized;
    if (one_of_many) digest.findings = {file, diagnosis->findings, report.trace.sites};
    for (Finding& finding : digest.findings.findings) {
      finding.fix.reset();  // these are of this model
      finding.victim = {};
    }
  }
  return made;
}

}  // namespace

std::unique_ptr<Report> make_report(const std::vector<std::filesystem::path>& files,
                                    const AnalysisRequest& request) {
  Progress progress;
  std::vector<Digest> digests(files.size());
  std::mutex mutex;
  auto made = std::make_unique<Report>();
  std::optional<std::pair<Ns, Int>> slowest;
  parallel_for(files.size(), [&](std::size_t i) {
    try {
      auto one = report_on(files[i], request, files.size() > 1, progress, digests[i]);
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
  if (report.diagnosis) {
    std::vector<TraceFindings> others;
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (i == report.job.slowest().trace) continue;
      others.push_back(std::move(digests[i].findings));
      for (Doubt& doubt : digests[i].doubts) {
        doubt.text = "in " + files[i].string() + ", " + doubt.text;
        report.diagnosis->doubts.push_back(std::move(doubt));
      }
    }
    std::ranges::stable_sort(report.diagnosis->doubts, std::greater(), &Doubt::leaves);
    report.serialized = std::ranges::any_of(digests, &Digest::serialized);
    merge_findings(others, report.trace.sites, *report.diagnosis);
    add_sharing(report.job, request.calibration, *report.diagnosis);
  }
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

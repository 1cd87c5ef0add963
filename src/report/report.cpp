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

Selection selection_for(const AnalysisRequest& request) {
  // Ranks must have the same collectives to be joined, and a range may be anywhere.
  if (request.in_job || request.window.range) return {};
  Selection selection{request.window.from, request.window.to};
  // Overlap alone takes a quarter of the time, and is then measured, not estimated.
  constexpr Int kLong = 1'000'000;
  constexpr Int kLongForOverlap = 8'000'000;
  if (request.may_fold && !request.exact)
    selection.fold_from = request.depth == Depth::kOverlap ? kLongForOverlap : kLong;
  return selection;
}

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
  report->trace.sites = digest.analyses[0].sites;
  summary.diagnosis.findings = digest.analyses[0].findings;
  if (request.depth == Depth::kDiagnosis) report->diagnosis = std::move(summary.diagnosis);
  return report;
}

// Makes the diagnosis of the slowest rank's trace that of the job.
void add_others(std::vector<Digest>& digests, Report& report) {
  Diagnosis& diagnosis = *report.diagnosis;
  std::size_t own = 0;
  std::vector<TraceFindings> findings;
  std::vector<Party> parties;
  for (std::size_t i = 0; i < digests.size(); ++i) {
    if (i == report.job.slowest().trace) own = findings.size();
    for (Party& party : digests[i].parties) {
      party.trace = i;
      party.analysis += findings.size();
      parties.push_back(std::move(party));
    }
    std::ranges::move(digests[i].analyses, std::back_inserter(findings));
    if (i == report.job.slowest().trace) continue;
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
  if (report.window.folded && report.communication)
    report.communication->exposed =
        report.job.slowest().communication - report.job.slowest().hidden;
  report.serialized = (report.is_joined() && diagnosis.serialized) ||
                      std::ranges::any_of(digests, [&](const Digest& one) {
                        return one.serialized && (!report.is_joined() || one.parties.empty());
                      });
  std::ranges::stable_sort(diagnosis.doubts, std::greater(), &Doubt::leaves);
  add_sharing(report.job, calibration, diagnosis);
}

void keep(Analysis& analysis, const Report& report, Digest& digest) {
  if (!analysis.diagnosis) return;
  const Diagnosis& diagnosis = *analysis.diagnosis;
  std::ranges::copy_if(diagnosis.doubts, std::back_inserter(digest.doubts),
                       [&](const Doubt& doubt) {
                         return doubt.hides_faults &&
                                std::ranges::count(digest.doubts, doubt.text, &Doubt::text) == 0;
                       });
  digest.serialized = digest.serialized || diagnosis.serialized;
  if (analysis.party)
    digest.parties.emplace_back(*std::exchange(analysis.party, {})).analysis =
        digest.analyses.size();
  digest.analyses.push_back(keep_findings(report.file, diagnosis, report.trace.sites));
}

// Ranks run ahead of each other and wait for each other, so each has loops and a replay of its own.
// The report has the overlap of all, and the rest of the slowest one.
void analyze_apart(std::vector<ProcessId> processes, Report& report, Digest& digest) {
  AnalysisRequest request = report.request;
  request.depth = Depth::kOverlap;
  static_cast<Analysis&>(report) = analyze(report.trace, request);
  digest.footprint = footprint_of(report.trace, report.window, /*with_work=*/true);
  std::vector<Rank> ranks = digest.footprint.ranks;
  std::ranges::stable_sort(ranks, std::greater(), &Rank::own_time);
  request.depth = Depth::kDiagnosis;
  request.in_job = true;
  for (const Rank& rank : ranks) {
    const auto process = std::ranges::find_if(processes, [&](ProcessId id) {
      return report.trace.processes[id].pid == rank.pid &&
             report.trace.processes[id].rank == rank.number;
    });
    request.window.process = *process;
    processes.erase(process);
    Analysis own = analyze(report.trace, request);
    keep(own, report, digest);
    if (report.model) {
      report.other_models.push_back(std::move(own.model));
      continue;
    }
    report.window.marks = std::move(own.window.marks);
    report.model = std::move(own.model);
    report.diagnosis = std::move(own.diagnosis);
  }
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
  report.trace = load_trace(file, name_addresses, selection_for(request));
  digest.membership.add(report.trace);
  digest.ending = ending_of(report.trace);
  digest.warnings = report.trace.warnings;
  const std::string operations = count_text(std::ssize(report.trace.ops), "operation");
  const auto on_depth = [&](Depth depth) {
    if (depth == Depth::kOverlap) progress.now("working out what " + operations + " waited for");
    if (depth == Depth::kDiagnosis) progress.now("replaying the run with each fix");
  };
  try {
    if (std::vector<ProcessId> ranks = ranks_apart(report.trace);
        request.depth == Depth::kDiagnosis && !ranks.empty()) {
      on_depth(Depth::kDiagnosis);
      analyze_apart(std::move(ranks), report, digest);
    } else {
      static_cast<Analysis&>(report) = analyze(report.trace, request, on_depth);
      digest.footprint = footprint_of(report.trace, report.window, request.in_job);
      if (report.window.folded) {
        Rank& only = digest.footprint.ranks.front();
        static_cast<Concurrency&>(only) = report.overlap.devices.front();
        only.length = report.window.whole_length();
      }
      keep(report, report, digest);
    }
  } catch (const Error& error) {
    digest = {.unusable = Error(file.string() + ": " + error.what(), error.hint()),
              .membership = digest.membership,
              .ending = digest.ending,
              .warnings = digest.warnings};
    return {};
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
  if (report.job.devices.empty()) {
    for (const DeviceOverlap& device : report.overlap.devices)
      report.job.devices.push_back(
          {device, report.trace.devices[device.device], report.window.whole_length()});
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

#include "src/report/make_report.h"

#include <algorithm>
#include <exception>
#include <future>
#include <map>
#include <mutex>
#include <tuple>

#include "analyzer/parallel.h"
#include "analyzer/statistics.h"
#include "analyzer/wording.h"
#include "src/progress.h"
#include "src/symbols/symbolize.h"
#include "trace/load.h"

namespace streamcheck {
namespace {

// What is kept of every file.
struct Digest {
  std::exception_ptr unreadable{};
  std::optional<Error> unusable{};
  Footprint footprint{};
  Ending ending{};
  std::vector<std::string> warnings{};
  std::optional<Diagnosis> diagnosis{};
  Table<SiteId, Site> sites{};
};

std::unique_ptr<Report> analyze(const std::filesystem::path& file, const ReportRequest& request,
                                bool one_of_many, Progress& progress, Digest& digest) {
  progress.now("reading " + file.filename().string());
  auto made = std::make_unique<Report>(
      Report{.file = file, .trace = load_trace(file, name_addresses), .request = request.window});
  Report& report = *made;
  digest.ending = ending_of(report.trace);
  digest.warnings = report.trace.warnings;
  try {
    report.window = choose_window(report.trace, request.window);
    auto figures = std::async(std::launch::async, [&] {
      report.overlap = measure_overlap(report.trace, report.window);
      digest.footprint = footprint_of(report.trace, report.window, one_of_many);
    });
    progress.now("working out what " +
                 count_text(static_cast<Int>(report.trace.ops.size()), "operation") +
                 " waited for");
    if (request.with_model || request.with_diagnosis) {
      Program program = lay_out(report.trace, report.window);
      figures.wait();
      report.trace.calls = {};
      report.model = std::make_unique<Model>(build_model(std::move(program), report.window));
    }
    figures.get();
    progress.now("replaying the run with each fix");
    if (request.with_diagnosis)
      report.diagnosis = diagnose(*report.model, {report.window.steps.empty(), request.exact});
  } catch (const Error& error) {
    digest.unusable = Error(file.string() + ": " + error.what(), error.hint());
    digest.footprint = {};
    return {};
  }

  if (report.diagnosis) {
    digest.warnings.insert(digest.warnings.end(), report.diagnosis->warnings.begin(),
                           report.diagnosis->warnings.end());
    digest.diagnosis = report.diagnosis;
    for (Finding& finding : digest.diagnosis->findings) finding.fix.reset();  // it is of this model
    if (one_of_many) digest.sites = report.trace.sites;
  }
  return made;
}

using FindingKey = std::tuple<std::string_view, bool, std::string, Int, std::string, Int>;

FindingKey key_of(const Finding& finding, const Table<SiteId, Site>& sites) {
  const Site site = finding.sites.empty() ? Site() : sites[finding.sites.front().site];
  // By the file's name alone: hosts may have the program in different folders.
  return {finding.cause, finding.paid_once, std::filesystem::path(site.file).filename(),
          site.line,     site.function,     site.offset};
}

void merge_findings(const std::vector<Digest>& digests, Report& report, Diagnosis& merged) {
  std::map<FindingKey, std::size_t> places;
  for (std::size_t i = 0; i < merged.findings.size(); ++i)
    places.try_emplace(key_of(merged.findings[i], report.trace.sites), i);
  const auto own = std::ssize(merged.findings);
  for (std::size_t i = 0; i < digests.size(); ++i) {
    const std::optional<Diagnosis>& diagnosis = digests[i].diagnosis;
    if (!diagnosis) continue;
    report.serialized = report.serialized || diagnosis->serialized;
    if (i == report.job.slowest().trace) continue;
    for (Finding finding : diagnosis->findings) {
      const auto [place, is_new] =
          places.try_emplace(key_of(finding, digests[i].sites), merged.findings.size());
      if (is_new) merged.findings.emplace_back().traces = 0;
      Finding& known = merged.findings[place->second];
      finding.traces = ++known.traces;
      if (!is_new && (known.elsewhere.empty() || finding.gain.low <= known.gain.low)) continue;
      for (SiteUse& use : finding.sites)
        use.site = report.trace.sites.add(digests[i].sites[use.site]);
      finding.elsewhere = report.files[i];
      known = std::move(finding);
    }
  }
  std::stable_sort(merged.findings.begin() + own, merged.findings.end(),
                   [](const Finding& a, const Finding& b) { return a.gain.low > b.gain.low; });
}

void add_sharing(const Job& job, Diagnosis& diagnosis) {
  double contended = 0;
  for (const JobDevice& device : job.devices)
    contended = std::max(contended, share(device.contended, device.length));
  if (const auto limit = sharing_limit(std::min(contended, 1.0))) {
    std::erase_if(diagnosis.limits, [](const Limit& other) {
      return other.cause == kSharedGpu || other.cause == kDependentChain;
    });
    diagnosis.limits.insert(diagnosis.limits.begin(), *limit);
  }
}

}  // namespace

std::unique_ptr<Report> make_report(const std::vector<std::filesystem::path>& files,
                                    const ReportRequest& request) {
  Progress progress;
  std::vector<Digest> digests(files.size());
  std::mutex mutex;
  auto made = std::make_unique<Report>();
  std::optional<std::pair<Ns, Int>> slowest;
  parallel_for(files.size(), [&](std::size_t i) {
    try {
      auto one = analyze(files[i], request, files.size() > 1, progress, digests[i]);
      if (digests[i].unusable) return;
      const std::pair pace{Job{digests[i].footprint.ranks, {}}.slowest().own_time(),
                           -static_cast<Int>(i)};
      const std::scoped_lock lock(mutex);
      if (pace > slowest) {
        slowest = pace;
        made = std::move(one);
      }
    } catch (const Error&) {
      digests[i].unreadable = std::current_exception();  // so that the first file's is the one told
    }
  });

  Report& report = *made;
  std::vector<Footprint> footprints;
  for (std::size_t i = 0; i < files.size(); ++i) {
    Digest& digest = digests[i];
    if (digest.unreadable) std::rethrow_exception(digest.unreadable);
    report.files.push_back(files[i]);
    report.ending.append(digest.ending);
    for (const std::string& warning : digest.warnings)
      report.warnings.push_back(files.size() > 1 ? files[i].string() + ": " + warning : warning);
    if (digest.unusable)
      report.warnings.push_back(std::string("left out ") + digest.unusable->what());
    footprints.push_back(std::move(digest.footprint));
  }
  if (const std::optional<Error>& why = digests.front().unusable; !slowest && why)
    throw NothingToReport(*why, report.ending);
  report.job = combine(std::move(footprints));
  if (files.size() == 1) {
    for (const DeviceOverlap& device : report.overlap.devices)
      report.job.devices.push_back(
          {device, report.trace.devices[device.device], report.window.length()});
  }
  if (report.diagnosis) {
    merge_findings(digests, report, *report.diagnosis);
    add_sharing(report.job, *report.diagnosis);
  }
  return made;
}

}  // namespace streamcheck

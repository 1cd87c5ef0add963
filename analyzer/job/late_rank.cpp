// The finding of a late rank: how often it is late, its own cause, and what the job would gain.

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/job/job_pricer.h"
#include "analyzer/ranks/lateness.h"
#include "base/statistics.h"
#include "base/text.h"

namespace streamcheck {
namespace {

constexpr const char* kAsTypical = "the price is for ranks that all keep the typical one's pace";

std::string name_of(const Party& party) {
  return party.rank ? fmt::format("rank {}", *party.rank) : fmt::format("process {}", party.pid);
}

class LateRanks {
 public:
  LateRanks(const JobPricer& job, Table<SiteId, Site>& sites, Diagnosis& diagnosis)
      : job_(job),
        parties_(job.traces.parties),
        matching_(job.matching),
        calibration_(job.calibration),
        sites_(sites),
        diagnosis_(diagnosis),
        lateness_(find_lateness(parties_, matching_, job.step, calibration_)) {}

  Loans run(Communication& result) && {
    if (lateness_.laggards.empty()) return {};
    const Laggard& late = lateness_.laggards.front();
    const OwnCause cause = own_cause(late);
    Staging even = job_.with_fix({});
    even.loans = lateness_.loans;
    const Ns gain = job_.gain_of(even);
    // Ranks that take turns on a GPU are late for that.
    if (share(gain, job_.length) < calibration_.worth_listing || (job_.shares_gpu && !cause.is_all))
      return {};
    Finding finding = finding_for(late, cause);
    // The other ranks show that the time can be saved, whatever the cause's own fix is sure of.
    if (!finding.of_job || !lateness_.roams) {
      const Ns most = finding.of_job ? std::min(gain, finding.alone.gain.most()) : gain;
      finding.alone = {};
      if (std::exchange(finding.advice.upper_bound, lateness_.roams) && !lateness_.roams)
        finding.advice.check = kAsTypical;
      job_.set_price(finding, most);
    }
    finding.cause = kLateRank;
    finding.rank = parties_[late.party].rank;
    word(late, finding);
    diagnosis_.findings.insert(diagnosis_.findings.begin(), std::move(finding));
    result.roams = lateness_.roams;
    Ns whole = late.excess;
    for (const Laggard& one : lateness_.laggards | std::views::drop(1))
      whole += lateness_.roams ? one.excess : 0;
    for (const Laggard& one : lateness_.laggards) {
      result.late.push_back({parties_[one.party].pid, parties_[one.party].rank,
                             scaled(gain, share(one.excess, whole)), one.late_steps, one.steps});
    }
    return cause.is_all && lateness_.roams ? Loans() : std::move(lateness_.loans);
  }

 private:
  struct OwnCause {
    const Party::Fixed* fixed = nullptr;
    bool is_all = false;  // the others do not have it, or the rank that has it changes
  };

  // The finding that accounts for most of what it needs more.
  OwnCause own_cause(const Laggard& late) const {
    const auto pace = [&](const Endings& alone) {
      const auto length = [&](std::size_t party, const auto& span) {
        return scaled(alone.at(party, span.second) - alone.at(party, span.first),
                      1 / late.span_steps);
      };
      return std::pair(length(late.party, late.span), length(late.typical, late.typical_span));
    };
    const auto before = pace(job_.replay(job_.with_fix({}, true)));
    OwnCause best;
    Ns most = 0;
    for (const Party::Fixed& one : parties_[late.party].fixed) {
      const std::size_t analysis = parties_[late.party].analysis;
      const Finding& finding = job_.traces.findings[analysis].findings[one.finding];
      if (finding.cause == kExposedCommunicationName) continue;
      const auto after = pace(job_.replay(job_.with_fix(job_.keys[analysis][one.finding], true)));
      const Ns own = before.first - after.first;
      const Ns typical = lateness_.roams ? 0 : before.second - after.second;
      // Dropping a wait can hide what makes it late, but is not that.
      const Ns explained = finding.assessment ? (own - typical) / 2 : own - typical;
      if (2 * (own - typical) <= late.excess || explained <= most) continue;
      most = explained;
      best = {&one, typical * calibration_.outlier_factor < own};
    }
    return best;
  }

  // Where no finding accounts for it.
  void describe_difference(const Laggard& late, Advice& advice) const {
    const Party& party = parties_[late.party];
    const Party& typical = parties_[late.typical];
    const Ns began =
        matching_.clocks[late.party](party.origin) - matching_.clocks[late.typical](typical.origin);
    if (lateness_.roams) {
      advice.fix =
          "look for what strikes ranks at random: garbage collection, batches of uneven size, a "
          "data loader, or other programs on their cores";
    } else if (2 * (party.computing - typical.computing) > late.excess) {
      advice.evidence.emplace_back(
          Remark{"Its kernels take {} a step, against {}.",
                 {duration_text(party.computing), duration_text(typical.computing)}});
      advice.fix =
          "even out the work between the ranks; if it is even, look at that GPU's clocks and "
          "temperature with nvidia-smi";
    } else if (late.span.first == Outline::kOrigin && 2 * began > late.excess) {
      advice.evidence.emplace_back(
          Remark{"It began {} later, so the cause lies before its trace.", {duration_text(began)}});
      advice.fix = "record several steps in a row, to see what that rank does between them";
    } else {
      advice.evidence.emplace_back(
          Remark{"Its kernels take no longer, so its host issues them later."});
      advice.fix =
          "look at that rank's host: its data, its cores, and what only it does, such as logging";
    }
    advice.check = kAsTypical;
  }

  Finding finding_for(const Laggard& late, const OwnCause& cause) {
    if (cause.fixed == nullptr) return {};
    const std::size_t analysis = parties_[late.party].analysis;
    const TraceFindings& own = job_.traces.findings[analysis];
    Finding finding = own.findings[cause.fixed->finding];
    for (SiteUse& use : finding.sites) use.site = sites_.add(own.sites[use.site]);
    if (analysis != job_.traces.own) finding.elsewhere = own.file;
    const auto listed =
        std::ranges::find(diagnosis_.findings, job_.keys[analysis][cause.fixed->finding],
                          [&](const Finding& one) { return key_of(one, sites_); });
    if (listed != diagnosis_.findings.end() && cause.is_all) {
      finding = std::move(*listed);
      diagnosis_.findings.erase(listed);
    }
    finding.own_cause = finding.cause;
    finding.hidden_by = {};
    return finding;
  }

  void word(const Laggard& late, Finding& finding) const {
    Advice& advice = finding.advice;
    const std::size_t count = lateness_.laggards.size();
    const std::string name = name_of(parties_[late.party]);
    const std::string often =
        late.steps > 1 ? fmt::format(" in {} of {} steps", late.late_steps, late.steps) : "";
    std::vector<Fact> own = std::exchange(advice.evidence, {});
    advice.evidence.emplace_back(
        lateness_.roams
            ? Remark{"{} were late at times; most of all {},{}.",
                     {count_text(static_cast<Int>(count), "rank"), name, often}}
            : Remark{"Apart from waiting, it needs {} more a step than {}, a typical one.",
                     {duration_text(late.excess), name_of(parties_[late.typical])}});
    if (finding.own_cause.empty()) {
      describe_difference(late, advice);
    } else {
      advice.evidence.emplace_back(Remark{"The cause is {}:", {std::string(finding.own_cause)}});
      advice.evidence.emplace_back(advice.headline);
      advice.evidence.emplace_back(Remark{"."});
      std::ranges::move(own, std::back_inserter(advice.evidence));
    }
    advice.headline =
        lateness_.roams
            ? Remark{"a different rank came late from step to step, and the others waited for it"}
            : Remark{"{}{} came late{}, and the others waited in their collectives",
                     {name, count > 1 ? fmt::format(" and {} more", count - 1) : "", often}};
  }

  const JobPricer& job_;
  std::span<const Party> parties_;
  const Matching& matching_;
  const Calibration& calibration_;
  Table<SiteId, Site>& sites_;
  Diagnosis& diagnosis_;
  Lateness lateness_;
};

}  // namespace

Loans add_late_rank(const JobPricer& job, Table<SiteId, Site>& sites, Diagnosis& diagnosis,
                    Communication& result) {
  return LateRanks(job, sites, diagnosis).run(result);
}

}  // namespace streamcheck

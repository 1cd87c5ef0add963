#include "analyzer/job/communication.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analyzer/job/job_pricer.h"
#include "base/statistics.h"
#include "base/text.h"

namespace streamcheck {
namespace {

// Each costs a replay of the whole job.
constexpr std::size_t kMostPriced = 8;

// Traces can begin and end at different steps, and only those that all of them have show every
// wait. Of those, the steady ones of the rank that is reported on count.
void keep_common_steps(std::span<Party> parties, const Matching& matching, std::size_t own) {
  Ns from = std::numeric_limits<Ns>::min();
  Ns until = std::numeric_limits<Ns>::max();
  for (std::size_t i = 0; i < parties.size(); ++i) {
    const Party& party = parties[i];
    if (party.cuts.empty()) continue;
    const Clock& clock = matching.clocks[i];
    from = std::max(from, clock(party.exchanges.front().start));
    until = std::min(until, clock(party.exchanges.back().end));
    if (party.analysis != own || party.cuts.front() == Outline::kOrigin) continue;
    // The stages of a pipeline end a step at different times.
    const Ns first = party.exchanges[party.cuts.front()].end;
    const Ns last = party.exchanges[party.cuts.back()].end;
    const Ns half_step = (last - first) / std::ssize(party.cuts) / 2;
    from = std::max(from, clock(first) - half_step);
    until = std::min(until, clock(last) + half_step);
  }
  for (std::size_t i = 0; i < parties.size(); ++i) {
    Party& party = parties[i];
    std::vector<std::uint32_t> kept = party.cuts;
    std::erase_if(kept, [&](std::uint32_t cut) {
      return cut != Outline::kOrigin && (matching.clocks[i](party.exchanges[cut].end) < from ||
                                         matching.clocks[i](party.exchanges[cut].start) > until);
    });
    if (kept.size() < 2) continue;
    party.steps *= share(std::ssize(kept) - 1, std::ssize(party.cuts) - 1);
    party.cuts = std::move(kept);
  }
}

// Each rank has found its steps by itself, and one may have taken a part of a step for the whole.
// All take equally long over a step of the job, which is the step of the rank that is reported on.
void count_steps_alike(std::span<Party> parties, std::size_t own) {
  const auto span_of = [](const Party& party) {
    return party.cuts.empty() || party.cuts.front() == Outline::kOrigin
               ? 0
               : party.exchanges[party.cuts.back()].end - party.exchanges[party.cuts.front()].end;
  };
  const auto lead = std::ranges::find(parties, own, &Party::analysis);
  if (lead == parties.end() || span_of(*lead) <= 0) return;
  const double steps = lead->steps;
  for (Party& party : parties) {
    if (span_of(party) > 0) party.steps = steps * share(span_of(party), span_of(*lead));
  }
}

StepWaits step_waits(std::span<const Party> parties, const Matching& matching, std::size_t own) {
  constexpr std::size_t kMostColumns = 200;
  const auto lead = std::ranges::find(parties, own, &Party::analysis);
  if (lead == parties.end() || lead->cuts.size() < 2) return {};
  StepWaits found;
  std::vector<Ns> bounds;  // on the job's clock
  const std::size_t together = (lead->cuts.size() - 2) / kMostColumns + 1;
  for (std::size_t i = 0; i < lead->cuts.size(); i += together) {
    const std::uint32_t cut = lead->cuts[i];
    const Ns end = cut == Outline::kOrigin ? lead->origin : lead->exchanges[cut].end;
    found.bounds.push_back(end - lead->origin);
    bounds.push_back(matching.clocks[lead - parties.begin()](end));
  }
  for (std::size_t party = 0, id = 0; party < parties.size(); ++party) {
    std::vector<Ns> waits(bounds.size() - 1);
    for (const Exchange& exchange : parties[party].exchanges) {
      const Ns transfer = matching.transfers[id++];
      // All members of a collective are in it halfway through its transfer.
      const auto after =
          std::ranges::lower_bound(bounds, matching.clocks[party](exchange.end) - transfer / 2);
      if (after != bounds.begin() && after != bounds.end())
        waits[after - bounds.begin() - 1] += exchange.end - exchange.start - transfer;
    }
    found.rows.push_back({parties[party].pid, parties[party].rank, std::move(waits)});
  }
  std::ranges::stable_sort(found.rows, {}, &StepWaits::Row::rank);
  return found;
}

class Joiner {
 public:
  Joiner(const JobTraces& traces, const Matching& matching, const Calibration& calibration,
         Table<SiteId, Site>& sites, Diagnosis& diagnosis)
      : job_(traces, matching, calibration, diagnosis),
        parties_(traces.parties),
        matching_(matching),
        calibration_(calibration),
        sites_(sites),
        diagnosis_(diagnosis) {}

  void run(Communication& result) {
    const Communication::Joined& joined = result.joined.emplace(measure());
    if (job_.step > 0) {
      mostly_waiting_ = joined.waiting > joined.transfer;
      reprice();
      add_verdict(add_late_rank(job_, sites_, diagnosis_, result));
    }
    doubt_the_evidence();
    add_doubts(joined);
  }

 private:
  Communication::Joined measure() const {
    Communication::Joined joined{.matched = static_cast<Int>(matching_.members.size()),
                                 .by_order = matching_.by_order};
    const Int count = std::ssize(parties_);
    for (std::uint32_t party = 0, id = 0; party < parties_.size(); ++party) {
      Ns transfer = 0;
      Ns length = 0;
      for (const Exchange& exchange : parties_[party].exchanges) {
        transfer += matching_.transfers[id++];
        length += exchange.end - exchange.start;
      }
      joined.transfer += transfer / count;
      joined.waiting += (length - transfer) / count;
      joined.clock_offset = std::max(joined.clock_offset, std::abs(matching_.clocks[party].offset));
      joined.clock_error = std::max(joined.clock_error, matching_.clocks[party].error);
    }
    joined.recorded_step = std::llround(Endings(parties_, matching_).step());
    joined.replayed_step = std::llround(job_.replay({[this](std::size_t party) -> const Outline& {
                                              return parties_[party].recorded;
                                            }})
                                            .step());
    return joined;
  }

  // A fix for transfers that another cause hides is no answer to what is mostly waiting.
  bool is_worth_listing(const Finding& finding) const {
    // Fewer bytes do not help a collective that waits for its turn on the GPU.
    if (finding.cause == kExposedCommunicationName && finding.advice.upper_bound && job_.shares_gpu)
      return false;
    return !finding.of_job || finding.alone.most_share() >= calibration_.worth_listing ||
           (!finding.hidden_by.empty() &&
            (finding.cause != kExposedCommunicationName || !mostly_waiting_));
  }

  void reprice() {
    std::set<std::string> outlined;
    for (const Party& party : parties_) {
      for (const Party::Fixed& one : party.fixed)
        outlined.insert(job_.keys[party.analysis][one.finding]);
    }
    const double alone = job_.is_short() ? job_.replay(job_.with_fix({}, true)).step() : 0;
    std::size_t priced = 0;
    for (Finding& finding : diagnosis_.findings) {
      const std::string key = key_of(finding, sites_);
      if (priced == kMostPriced || outlined.erase(key) == 0) continue;
      ++priced;
      Ns gain = job_.gain_of(job_.with_fix(key));
      if (job_.is_short() && finding.cause != kExposedCommunicationName) {
        const Ns own =
            finding.advice.upper_bound ? finding.alone.gain.most() : finding.alone.gain.low;
        gain += std::clamp<Ns>(
            own - job_.in_all_steps(alone - job_.replay(job_.with_fix(key, true)).step()), 0,
            job_.length - job_.in_all_steps(job_.step));
      }
      job_.set_price(finding, gain);
    }
    std::erase_if(diagnosis_.findings, [&](const Finding& one) { return !is_worth_listing(one); });
  }

  void add_verdict(const Loans& loans) {
    std::vector<Finding>& findings = diagnosis_.findings;
    // A late rank is what the others' findings are seen through, so it goes before those of like
    // size.
    const auto value = [](const Finding& finding) {
      const auto mean = [](const Forecast& one) {
        return share(one.gain.low + one.gain.high, one.length);
      };
      const double worth = std::max(mean(finding.alone),
                                    finding.hidden_by.empty() ? 0 : mean(finding.after_others) / 2);
      return std::pair(finding.sets_verdict() && !finding.paid_once,
                       finding.cause == kLateRank ? 4 * finding.alone.most_share() : worth);
    };
    std::ranges::stable_sort(findings, std::greater(), value);
    Staging all{
        [this](std::size_t party) -> const Outline& {
          const Party& own = parties_[party];
          if (!own.all_fixed.ends.empty()) return own.all_fixed;
          const bool is_sure =
              !own.fixed.empty() &&
              !job_.traces.findings[own.analysis].findings[own.fixed[0].finding].advice.upper_bound;
          return is_sure ? own.fixed[0].outline : own.unchanged;
        },
        loans};
    const auto listed = std::ranges::count_if(findings, &Finding::sets_verdict);
    const Ns together = listed > 1 && !job_.shares_gpu ? job_.gain_of(all) : 0;
    Forecast job{job_.length, {together, together}};
    for (const Finding& finding : findings) {
      if (!finding.of_job) continue;
      job.gain = {std::max(job.gain.low, finding.alone.gain.low),
                  std::max(job.gain.high, finding.alone.gain.most())};
    }
    const auto first = std::ranges::find_if(findings, &Finding::sets_verdict);
    const bool stays = first != findings.end() && !first->of_job && diagnosis_.serialized &&
                       diagnosis_.forecast.most_share() > job.most_share();
    if (diagnosis_.loops.main) diagnosis_.phases[diagnosis_.loops.main] = job;
    if (stays) return;
    // The trace's own figures had what it gains in the steady steps by itself.
    const Gain own = diagnosis_.scope == diagnosis_.loops.main ? diagnosis_.forecast.gain : Gain();
    const Ns most = std::max<Ns>(0, diagnosis_.replay - diagnosis_.floor);
    for (Gain* whole : {&diagnosis_.combined, &diagnosis_.decisive, &diagnosis_.whole_run.gain}) {
      *whole = {std::max<Ns>(0, whole->low - own.low) + job.gain.low,
                std::max<Ns>(0, whole->high - own.high) + job.gain.high};
      *whole = {std::min(whole->low, diagnosis_.replay), std::min(whole->high, diagnosis_.replay)};
    }
    // Its floor had the waits in it.
    diagnosis_.floor = diagnosis_.replay - std::max(most, diagnosis_.combined.most());
    diagnosis_.scope = diagnosis_.loops.main;
    diagnosis_.forecast = job;
    diagnosis_.serialized = job.most_share() >= calibration_.worth_fixing;
  }

  // Of all ranks' communication, how much was matched, and how much of its waiting was priced.
  void doubt_the_evidence() {
    Ns all = 0;
    Ns matched = 0;
    Ns unpriced = 0;
    Ns spans = 0;
    bool few_priced = false;  // of some rank's exchanges
    std::set<Int> ranks;
    MaybeInt repeated;
    for (std::uint32_t party = 0, id = 0; party < parties_.size(); ++party) {
      const Party& own = parties_[party];
      if (own.rank && !ranks.insert(*own.rank).second) repeated = own.rank;
      spans += own.exchanges.back().end - own.origin;
      Int priced_count = 0;
      for (std::uint32_t i = 0; i < own.exchanges.size(); ++i, ++id) {
        const Ns length = own.exchanges[i].end - own.exchanges[i].start;
        all += length;
        matched += matching_.meetings[id].empty() ? 0 : length;
        const bool priced = !own.cuts.empty() && i >= own.cuts.front() + 1 && i <= own.cuts.back();
        priced_count += priced ? 1 : 0;
        unpriced += priced ? 0 : length - matching_.transfers[id];
      }
      few_priced = few_priced || 2 * priced_count <= std::ssize(own.exchanges);
    }
    std::vector<Doubt>& doubts = diagnosis_.doubts;
    const auto add = [&](Confidence leaves, std::string_view text) {
      Doubt& doubt = doubts.emplace_back();
      doubt.leaves = leaves;
      doubt.text = text;
      doubt.hides_faults = true;
    };
    const Confidence unless_found =
        diagnosis_.serialized ? Confidence::kRough : Confidence::kCannotTell;
    std::erase_if(doubts, [](const Doubt& one) { return one.of_lone_rank; });
    if (2 * matched < all && share(all - matched, spans) > calibration_.rough_share) {
      add(unless_found,
          "most communication could not be matched across the ranks, so waiting and transfer "
          "cannot be told apart");
    }
    if (few_priced && share(unpriced, spans) > calibration_.rough_share) {
      add(unless_found,
          "the ranks wait for each other mostly outside the steady steps that all of their traces "
          "have; record more steps, and the same ones on each");
    }
    if (repeated)
      add(Confidence::kCannotTell,
          fmt::format("there are several traces of rank {}; give each rank of one run once",
                      *repeated));
  }

  void add_doubts(const Communication::Joined& joined) {
    std::vector<Doubt>& doubts = diagnosis_.doubts;
    // The later ones explain the earlier ones, and go before them.
    const auto add = [&](std::string_view text) {
      Doubt& doubt = *doubts.emplace(doubts.begin());
      doubt.leaves = Confidence::kRough;
      doubt.text = text;
    };
    if (share(std::abs(joined.replayed_step - joined.recorded_step), joined.recorded_step) >
        calibration_.rough_replay) {
      add(fmt::format("replayed together, the ranks take {} a step where they really took {}",
                      duration_text(joined.replayed_step), duration_text(joined.recorded_step)));
    }
    if (job_.shares_gpu) {
      add("ranks take turns on one GPU, so their collectives take far "
          "longer than they would with a GPU each");
    }
    if (matching_.partial || job_.traces.lacks_ranks) {
      add("some ranks have no trace here, so a wait for one of those counts as transfer");
    }
  }

  JobPricer job_;
  std::span<const Party> parties_;
  const Matching& matching_;
  const Calibration& calibration_;
  Table<SiteId, Site>& sites_;
  Diagnosis& diagnosis_;
  bool mostly_waiting_ = false;
};

}  // namespace

std::optional<Communication> join_ranks(const JobTraces& traces, const Calibration& calibration,
                                        Table<SiteId, Site>& sites, Diagnosis& diagnosis) {
  if (traces.parties.empty()) return std::nullopt;
  Communication result{.ranks = std::ssize(traces.parties)};
  for (const Rank& rank : traces.job.ranks)
    result.exposed += (rank.communication - rank.hidden) / result.ranks;
  const Matching matching = match(traces.parties, calibration);
  if (!matching.any() || matching.partial || traces.lacks_ranks)
    diagnosis.not_checked.push_back({kLateRank, "a rank that has no trace here may be late"});
  if (matching.any()) {
    keep_common_steps(traces.parties, matching, traces.own);
    count_steps_alike(traces.parties, traces.own);
    result.step_waits = step_waits(traces.parties, matching, traces.own);
    Joiner(traces, matching, calibration, sites, diagnosis).run(result);
    return result;
  }
  for (Finding& finding : diagnosis.findings) {
    if (finding.cause != kExposedCommunicationName) continue;
    finding.advice.upper_bound = true;
    finding.advice.evidence.emplace_back(
        Remark{"With one rank's trace, waiting for the others and transfer cannot be told apart."});
  }
  return result;
}

}  // namespace streamcheck

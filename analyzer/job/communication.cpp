#include "analyzer/job/communication.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analyzer/ranks/lateness.h"
#include "base/statistics.h"
#include "base/text.h"

namespace streamcheck {
namespace {

// Each costs a replay of the whole job.
constexpr std::size_t kMostPriced = 8;

std::string name_of(const Party& party) {
  return party.rank ? fmt::format("rank {}", *party.rank) : fmt::format("process {}", party.pid);
}

class Joiner {
 public:
  Joiner(const JobTraces& traces, const Matching& matching, const Calibration& calibration,
         Table<SiteId, Site>& sites, Diagnosis& diagnosis)
      : traces_(traces),
        parties_(traces.parties),
        matching_(matching),
        calibration_(calibration),
        sites_(sites),
        diagnosis_(diagnosis),
        loop_(diagnosis.loops.main_loop()),
        steps_(loop_ != nullptr ? loop_->steady_count() : 1) {
    for (const TraceFindings& trace : traces.findings) {
      std::vector<std::string>& keys = keys_.emplace_back();
      for (const Finding& finding : trace.findings) keys.push_back(key_of(finding, trace.sites));
    }
  }

  void run(Communication& result) {
    Communication::Joined& joined = result.joined.emplace(measure());
    step_ = replay(with_fix({})).step();
    if (step_ <= 0) return;
    // A single step has a part after its last exchange, which the outlines lack.
    const double whole = loop_ != nullptr ? static_cast<double>(loop_->mean_step())
                                          : static_cast<double>(diagnosis_.traced_scope);
    const double rest =
        is_short() ? std::max(0.0, whole - static_cast<double>(joined.recorded_step)) : 0;
    length_ = in_all_steps(step_ + rest);
    reprice();
    lateness_ = find_lateness(parties_, matching_, step_, calibration_);
    if (!lateness_.laggards.empty()) add_late_rank(result);
    add_verdict();
    add_doubts(joined);
  }

 private:
  bool is_short() const { return loop_ == nullptr || loop_->count() < calibration_.fewest_steps; }
  Ns in_all_steps(double time) const {
    return std::llround(std::max(0.0, time) * static_cast<double>(steps_));
  }
  Endings replay(const Staging& staging) const {
    return replay_jointly(parties_, matching_, staging);
  }

  const Party::Fixed* fixed(std::size_t party, const std::string& key) const {
    const auto found = std::ranges::find_if(parties_[party].fixed, [&](const Party::Fixed& one) {
      return keys_[parties_[party].trace][one.finding] == key;
    });
    return found != parties_[party].fixed.end() ? &*found : nullptr;
  }
  // It is made by every rank that has the finding.
  Staging with_fix(const std::string& key, bool alone = false) const {
    return {.outline = [this, key](std::size_t party) -> const Outline& {
              const Party::Fixed* own = fixed(party, key);
              return own != nullptr ? own->outline : parties_[party].unchanged;
            },
            .alone = alone};
  }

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
    joined.replayed_step = std::llround(replay({[this](std::size_t party) -> const Outline& {
                                          return parties_[party].recorded;
                                        }}).step());
    return joined;
  }

  // `gain` is by the estimate that its speed-up is given for. The other one follows it.
  void set_price(Finding& finding, Ns gain) const {
    const Gain own{scaled(length_, share(finding.alone.gain.low, finding.alone.length)),
                   scaled(length_, share(finding.alone.gain.most(), finding.alone.length))};
    Gain priced{gain, gain};
    if (finding.advice.upper_bound) {
      priced.low = std::min(gain, scaled(own.low, std::max(1.0, share(gain, own.high))));
    } else if (2 * gain >= own.low) {
      priced.high = std::min(gain + own.high - own.low, std::max(gain, own.high));
    }
    finding.alone = {length_, priced};
    finding.gain = priced;
    finding.gain_per_step = priced.low / steps_;
    finding.gain_without_recorder.reset();
    finding.phase = diagnosis_.loops.main;
    finding.of_job = true;
    if (finding.hidden_by.empty()) {
      finding.after_others = finding.alone;
      finding.marginal_gain = priced.low;
    }
  }

  bool is_worth_listing(const Finding& finding) const {
    return !finding.of_job || finding.alone.most_share() >= calibration_.worth_listing ||
           (!finding.hidden_by.empty() && finding.elsewhere.empty() &&
            finding.cause != kExposedCommunicationName);
  }

  void reprice() {
    std::set<std::string> outlined;
    for (const Party& party : parties_) {
      for (const Party::Fixed& one : party.fixed) outlined.insert(keys_[party.trace][one.finding]);
    }
    const double alone = is_short() ? replay(with_fix({}, true)).step() : 0;
    std::size_t priced = 0;
    for (Finding& finding : diagnosis_.findings) {
      const std::string key = key_of(finding, sites_);
      if (priced == kMostPriced || outlined.erase(key) == 0) continue;
      ++priced;
      Ns gain = in_all_steps(step_ - replay(with_fix(key)).step());
      if (is_short() && finding.cause != kExposedCommunicationName) {
        const Ns own =
            finding.advice.upper_bound ? finding.alone.gain.most() : finding.alone.gain.low;
        gain += std::clamp<Ns>(own - in_all_steps(alone - replay(with_fix(key, true)).step()), 0,
                               length_ - in_all_steps(step_));
      }
      set_price(finding, gain);
    }
    std::erase_if(diagnosis_.findings, [&](const Finding& one) { return !is_worth_listing(one); });
  }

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
    const auto before = pace(replay(with_fix({}, true)));
    OwnCause best;
    Ns most = late.excess / 2;
    for (const Party::Fixed& one : parties_[late.party].fixed) {
      const std::size_t trace = parties_[late.party].trace;
      if (traces_.findings[trace].findings[one.finding].cause == kExposedCommunicationName)
        continue;
      const auto after = pace(replay(with_fix(keys_[trace][one.finding], true)));
      const Ns own = before.first - after.first;
      const Ns typical = lateness_.roams ? 0 : before.second - after.second;
      if (own - typical <= most) continue;
      most = own - typical;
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
          "data "
          "loader, or other programs on their cores";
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
    advice.check = "the price is for ranks that all keep the typical one's pace";
  }

  bool share_a_gpu(const Laggard& late) const {
    const std::string& gpu = parties_[late.party].gpu;
    return !gpu.empty() && std::ranges::count(parties_, gpu, &Party::gpu) > 1;
  }

  Finding finding_for(const Laggard& late, const OwnCause& cause) {
    if (cause.fixed == nullptr) return {};
    const std::size_t trace = parties_[late.party].trace;
    const TraceFindings& own = traces_.findings[trace];
    Finding finding = own.findings[cause.fixed->finding];
    for (SiteUse& use : finding.sites) use.site = sites_.add(own.sites[use.site]);
    if (trace != traces_.own) finding.elsewhere = own.file;
    const auto listed = std::ranges::find(diagnosis_.findings, keys_[trace][cause.fixed->finding],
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

  void add_late_rank(Communication& result) {
    const Laggard& late = lateness_.laggards.front();
    const OwnCause cause = own_cause(late);
    Staging even = with_fix({});
    even.loans = lateness_.loans;
    const Ns gain = in_all_steps(step_ - replay(even).step());
    // Ranks that take turns on a GPU are late for that.
    if (share(gain, length_) < calibration_.worth_listing || (share_a_gpu(late) && !cause.is_all)) {
      lateness_ = {};
      return;
    }
    Finding finding = finding_for(late, cause);
    if (!finding.of_job) {
      finding.alone = {};
      finding.advice.upper_bound = lateness_.roams;
      set_price(finding, gain);
      finding.gain = finding.alone.gain = finding.after_others.gain = {gain, gain};
      finding.gain_per_step = gain / steps_;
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
    if (cause.is_all) lateness_.loans.clear();
  }

  void add_verdict() {
    std::vector<Finding>& findings = diagnosis_.findings;
    const auto value = [](const Finding& finding) {
      return std::pair(finding.sets_verdict() && !finding.paid_once,
                       std::max(finding.speedup(), finding.hidden_by.empty()
                                                       ? 0
                                                       : finding.after_others.speedup(
                                                             finding.after_others.gain.low / 2)));
    };
    std::ranges::stable_sort(findings, std::greater(), value);
    Staging all{
        [this](std::size_t party) -> const Outline& {
          const Party& own = parties_[party];
          if (!own.all_fixed.ends.empty()) return own.all_fixed;
          const bool is_sure =
              !own.fixed.empty() &&
              !traces_.findings[own.trace].findings[own.fixed[0].finding].advice.upper_bound;
          return is_sure ? own.fixed[0].outline : own.unchanged;
        },
        lateness_.loans};
    const auto listed = std::ranges::count_if(findings, &Finding::sets_verdict);
    const Ns together = listed > 1 ? in_all_steps(step_ - replay(all).step()) : 0;
    Forecast job{length_, {together, together}};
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

  void add_doubts(const Communication::Joined& joined) {
    std::vector<Doubt>& doubts = diagnosis_.doubts;
    const auto matched = std::ranges::count(matching_.waits, true);
    if (2 * matched > std::ssize(matching_.waits))
      std::erase_if(doubts, [](const Doubt& one) { return one.of_lone_rank; });
    if (share(std::abs(joined.replayed_step - joined.recorded_step), joined.recorded_step) >
        calibration_.rough_replay) {
      doubts.push_back(
          {Confidence::kRough,
           fmt::format("replayed together, the ranks take {} a step where they really took {}",
                       duration_text(joined.replayed_step), duration_text(joined.recorded_step))});
    }
    if (matching_.partial || traces_.lacks_ranks) {
      doubts.push_back(
          {Confidence::kRough,
           "some ranks have no trace here, so a wait for one of those counts as transfer"});
    }
  }

  const JobTraces& traces_;
  std::span<const Party> parties_;
  const Matching& matching_;
  const Calibration& calibration_;
  Table<SiteId, Site>& sites_;
  Diagnosis& diagnosis_;
  const Loop* loop_;
  Int steps_;
  std::vector<std::vector<std::string>> keys_;  // of each trace's findings
  double step_ = 0;                             // of the job, without the recorder
  Ns length_ = 0;                               // of all steady steps
  Lateness lateness_;
};

}  // namespace

std::optional<Communication> join_ranks(const JobTraces& traces, const Calibration& calibration,
                                        Table<SiteId, Site>& sites, Diagnosis& diagnosis) {
  if (traces.parties.empty()) return std::nullopt;
  Communication result{.ranks = std::ssize(traces.parties)};
  for (const Rank& rank : traces.job.ranks)
    result.exposed += (rank.communication - rank.hidden) / result.ranks;
  const Matching matching = match(traces.parties, calibration);
  if (matching.any()) {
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

#include "analyzer/job/job_pricer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/statistics.h"

namespace streamcheck {

JobPricer::JobPricer(const JobTraces& all, const Matching& matched, const Calibration& thresholds,
                     const Diagnosis& diagnosis)
    : traces(all), matching(matched), calibration(thresholds), phase_(diagnosis.loops.main) {
  std::set<std::string> gpus;
  for (const Party& one : traces.parties)
    shares_gpu |= !one.gpu.empty() && !gpus.insert(one.gpu).second;
  for (const TraceFindings& analysis : traces.findings) {
    std::vector<std::string>& own = keys.emplace_back();
    for (const Finding& finding : analysis.findings) own.push_back(key_of(finding, analysis.sites));
  }
  Ns whole = diagnosis.traced_scope;
  if (const Loop* loop = diagnosis.loops.main_loop()) {
    steps = loop->steady_count();
    whole = loop->mean_step();
    is_short_ = loop->count() < calibration.fewest_steps;
  }
  step = replay(with_fix({})).step();
  const double rest =
      is_short_ ? static_cast<double>(whole) - Endings(traces.parties, matching).step() : 0;
  length = in_all_steps(step + std::max(0.0, rest));
}

Staging JobPricer::with_fix(const std::string& key, bool alone) const {
  const auto outline = [this, key](std::size_t i) -> const Outline& {
    const Party& party = traces.parties[i];
    for (const Party::Fixed& one : party.fixed) {
      if (keys[party.analysis][one.finding] == key) return one.outline;
    }
    return party.unchanged;
  };
  return {.outline = outline, .alone = alone};
}

Ns JobPricer::in_all_steps(double time) const {
  return std::llround(std::max(0.0, time) * static_cast<double>(steps));
}

void JobPricer::set_price(Finding& finding, Ns gain) const {
  const Gain own{scaled(length, share(finding.alone.gain.low, finding.alone.length)),
                 scaled(length, share(finding.alone.gain.most(), finding.alone.length))};
  Gain priced{gain, gain};
  if (finding.advice.upper_bound) {
    priced.low = std::min(gain, scaled(own.low, std::max(1.0, share(gain, own.high))));
  } else if (2 * gain >= own.low) {
    priced.high = std::min(gain + own.high - own.low, std::max(gain, own.high));
  }
  finding.alone = {length, priced};
  finding.gain = priced;
  finding.gain_per_step = priced.low / steps;
  finding.gain_without_recorder.reset();
  finding.phase = phase_;
  finding.of_job = true;
  if (finding.hidden_by.empty()) {
    finding.after_others = finding.alone;
    finding.marginal_gain = priced.low;
  } else {
    const Forecast& later = finding.after_others;
    finding.after_others = {
        length,
        {scaled(length, share(later.gain.low, later.length)), scaled(length, later.most_share())}};
  }
}

}  // namespace streamcheck

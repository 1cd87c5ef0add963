#pragma once

// Prices fixes by replaying all ranks together.

#include <string>
#include <vector>

#include "analyzer/job/communication.h"
#include "analyzer/ranks/joint_replay.h"

namespace streamcheck {

// Its gains are over the steady steps of the diagnosis, and without the recorder.
class JobPricer {
 public:
  JobPricer(const JobTraces& all, const Matching& matched, const Calibration& thresholds,
            const Diagnosis& diagnosis);

  Endings replay(const Staging& staging) const {
    return replay_jointly(traces.parties, matching, staging);
  }
  // It is made by every rank that has the finding with this key.
  Staging with_fix(const std::string& key, bool alone = false) const;
  Ns in_all_steps(double time) const;
  Ns gain_of(const Staging& staging) const { return in_all_steps(step - replay(staging).step()); }
  // `gain` is by the estimate that its speed-up is given for. The other one follows it.
  void set_price(Finding& finding, Ns gain) const;
  // A step or two have a part after their last exchange, which the outlines lack.
  bool is_short() const { return is_short_; }

  const JobTraces& traces;
  const Matching& matching;
  const Calibration& calibration;
  std::vector<std::vector<std::string>> keys;  // of each analysis's findings
  bool shares_gpu = false;                     // some ranks take turns on one
  Int steps = 1;
  double step = 0;
  Ns length = 0;

 private:
  PhaseId phase_;
  bool is_short_ = true;
};

using Loans = std::vector<std::vector<Loan>>;

// Adds the finding, if a rank is clearly late, in place of that of its cause. Returns what makes
// the ranks even.
Loans add_late_rank(const JobPricer& job, Table<SiteId, Site>& sites, Diagnosis& diagnosis,
                    Communication& result);

}  // namespace streamcheck

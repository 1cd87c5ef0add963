#pragma once

// Joins the ranks of a job: splits their communication into transfer and waiting, finds the late
// ones, and prices every fix by what the job gains.

#include <optional>
#include <span>
#include <vector>

#include "analyzer/job/job.h"
#include "analyzer/ranks/party.h"

namespace streamcheck {

struct LateRank {
  Int pid = 0;
  MaybeInt rank{};
  Ns cost = 0;  // to the job, over its steady steps
  Int late_steps = 0;
  Int steps = 0;
};

// How long each rank waited for the others, step by step. Those of a long run are taken together.
struct StepWaits {
  struct Row {
    Int pid = 0;
    MaybeInt rank{};
    std::vector<Ns> waits{};
  };
  std::vector<Ns> bounds{};  // of the columns, in the window of the rank that is reported on
  std::vector<Row> rows{};
};

// Times are of the window, and means over the ranks that communicate.
struct Communication {
  Ns exposed = 0;
  Int ranks = 0;
  struct Joined {
    Ns transfer = 0;
    Ns waiting = 0;
    Int matched = 0;  // collectives, and pairs of a send and a receive
    bool by_order = false;
    Ns clock_offset = 0;  // the largest
    Ns clock_error = 0;
    Ns recorded_step = 0;
    Ns replayed_step = 0;
  };
  std::optional<Joined> joined{};  // none if no collective was found in two of them
  std::vector<LateRank> late{};    // the costliest first
  bool roams = false;              // it is a different one in each step
  StepWaits step_waits{};
};

struct JobTraces {
  const Job& job;
  std::span<Party> parties;
  std::span<const TraceFindings> findings;  // by analysis
  std::size_t own = 0;                      // the analysis that the report is about
  bool lacks_ranks = false;
};

// `diagnosis` and `sites` are of that analysis, with the others' findings merged. Nothing if no
// rank communicates.
std::optional<Communication> join_ranks(const JobTraces& traces, const Calibration& calibration,
                                        Table<SiteId, Site>& sites, Diagnosis& diagnosis);

}  // namespace streamcheck

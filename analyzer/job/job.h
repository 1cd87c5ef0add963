#pragma once

// The processes of a job side by side, whether they are in one trace or in a trace each.

#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "analyzer/diagnose/diagnosis.h"
#include "analyzer/window/overlap.h"
#include "analyzer/window/window.h"

namespace streamcheck {

// A process with work in the window.
struct Rank : Concurrency {
  Int pid = 0;
  MaybeInt number{};
  std::size_t trace = 0;  // which of the job's traces has it
  Ns length = 0;          // from its first issue to the end of its last work

  // Collectives make all ranks end together. The slowest is the one that waits least in them.
  Ns own_time() const { return length - (communication - hidden); }
};

struct JobDevice : Concurrency {
  Device device{};
  Ns length = 0;  // the longest window of a trace that uses it
  // For how long the work of two or more traces was under way on it.
  Ns contended = 0;
};

struct Job {
  std::vector<Rank> ranks;  // by number
  std::vector<JobDevice> devices;

  // Never empty, since a window has work.
  const Rank& slowest() const;
};

// The little of a trace that comparing it with others needs.
struct Footprint {
  // Of one GPU by one process.
  struct Use {
    Device device{};
    std::vector<Interval> work{};  // by start, in nanoseconds since 1970
    Concurrency figures{};         // in place of the work, once that is dropped
    bool dated = false;
  };
  std::vector<Rank> ranks{};
  std::vector<Use> uses{};  // empty unless asked for
  Ns length = 0;

  // What overlapped between traces on one GPU cannot be told afterwards.
  void drop_work();
};

Footprint footprint_of(const Trace& trace, const Window& window, bool with_work);

// Which ranks the traces are of, and how many their job has by their own word.
struct Membership {
  std::set<Int> ranks{};
  Int size = 0;

  void add(const Trace& trace);
  void add(const Membership& other);
  // A sentence that lists the others. Empty if none is known to be missing.
  std::string missing_text() const;
};

// Devices are matched by UUID. Without a UUID, each trace's are its own.
Job combine(std::vector<Footprint> traces);

// One diagnosis for a job that is in several traces: that of the trace with the slowest rank, with
// what the others add.

// What is kept of a trace's diagnosis once the trace and its model are gone.
struct TraceFindings {
  std::string file{};
  std::vector<Finding> findings{};
  Table<SiteId, Site> sites{};  // only theirs
};

TraceFindings keep_findings(std::string file, const Diagnosis& diagnosis,
                            const Table<SiteId, Site>& sites);

// What is the same for a finding in every trace that has it.
std::string key_of(const Finding& finding, const Table<SiteId, Site>& sites);

// Counts in how many traces each of `merged`'s findings is, and appends those that only others
// have. Their sites are added to `sites`. Those and `merged` are of the trace `own`.
void merge_findings(std::span<const TraceFindings> traces, std::size_t own,
                    Table<SiteId, Site>& sites, Diagnosis& merged);

// Traces that shared a GPU cannot see that on their own.
void add_sharing(const Job& job, const Calibration& calibration, Diagnosis& diagnosis);

}  // namespace streamcheck

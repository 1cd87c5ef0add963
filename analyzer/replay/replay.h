#pragma once

// Runs the program again, as a discrete-event simulation of its graph on the device's resources.
// Only durations come from the recording; every start time is worked out.

#include "analyzer/graph/edits.h"
#include "analyzer/loops/loops.h"
#include "analyzer/model/model.h"

namespace streamcheck {

struct ReplayOptions {
  Estimate estimate = Estimate::kLow;
  bool without_recorder = false;  // leaves out what the recording tool is estimated to have cost
  // Host work that an edit takes away is still done: see Change::kOffThread and kKeepsItsTime.
  bool keeps_host_work = false;
  bool with_times = false;
  const Parts* parts = nullptr;  // to be timed
  WorkId use_from{};             // resource use is counted from the start of this work, if any
  // How many nodes that have yet to end are wired at first. This never shows in the result: where
  // work overtakes more than that, the replay begins again with more. Few stay in the cache.
  std::size_t lookahead = 1024;
};

struct Replay {
  Ns length = 0;
  // From the end of the work before each part, or the start of its own if that is earlier, to the
  // end of its own.
  Table<PartId, Ns> parts{};
  Table<ResourceId, Contention::Use> use{};
  Ns use_length = 0;
  // With `with_times`: when each piece of work starts and ends.
  Table<WorkId, std::pair<Ns, Ns>> times{};
};

Replay replay(const Model& model, const Edits& edits, const ReplayOptions& options);

// No replay with some or all of these edits is shorter: it is the work of the busiest resource, or
// the kernels that one thread put in one stream and that stay there.
Ns floor_of(const Model& model, const Edits& edits);

}  // namespace streamcheck

#pragma once

// The data that the page's scripts read. page/data.js has its types.

#include <string>
#include <vector>

#include "analyzer/blame/blame.h"
#include "src/report/json/json_values.h"
#include "src/report/report.h"

namespace streamcheck {

template <class Tag>
Int number_of(Id<Tag> id) {
  return id ? Int{id.value} : -1;
}

// The work that is drawn one by one. Of a long run, that is what lies around `focuses`, and the
// first of each kernel and stream.
struct Detail {
  std::vector<WorkId> work{};                  // by start
  std::vector<std::pair<Ns, Ns>> stretches{};  // in which none is missing
  bool whole = false;
};
Detail choose_detail(const Program& program, const std::vector<WorkId>& focuses);

// A row of the timeline for each stream with work.
struct Lanes {
  std::vector<StreamId> streams{};
  Table<StreamId, Int> of_stream{};
};
Lanes choose_lanes(const Report& report);

// The loop whose steps are marked; null if there is none.
const Loop* marked_loop(const Diagnosis& diagnosis);

// Work, calls and idle times as they were recorded.
Json page_timeline(const Report& report, const Blame& blame, const Detail& detail,
                   const Lanes& lanes);

// When the same work runs with these fixes. With none, it has only the summary of the recording.
Json page_replay(const Model& model, const std::vector<const Finding*>& fixed, const Detail& detail,
                 const Lanes& lanes);

}  // namespace streamcheck

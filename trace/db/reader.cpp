#include "trace/db/reader.h"

#include "trace/db/format.h"

namespace streamcheck {

Evidence recorder_evidence() {
  constexpr Ns kCostPerLaunch = 1400;  // see docs/analysis.md
  return {.stream_flags = true,
          .event_links = true,
          .environment = true,
          .driver_overheads = true,
          .polling = true,
          .local_memory = true,
          .cost_per_launch = kCostPerLaunch};
}

bool is_streamcheck_trace(const Database& db) {
  return db.integer("PRAGMA application_id") == kApplicationId;
}

void read_streamcheck_trace(const Database& db, TraceBuilder& builder) {
  if (const Int version = db.integer("PRAGMA user_version"); version != kFormatVersion) {
    throw Error("it has trace format " + std::to_string(version) + ", and this streamcheck reads " +
                    std::to_string(kFormatVersion),
                "read it with a newer streamcheck");
  }
  builder.expect(db.likely_rows("calls"),
                 db.likely_rows("kernels") + db.likely_rows("copies") + db.likely_rows("memsets"));
  for_each_row_type([&]<class Row>(const Row&) {
    for_each_row<Row>(db, [&](const Row& row) { builder.add(row); });
  });
}

}  // namespace streamcheck

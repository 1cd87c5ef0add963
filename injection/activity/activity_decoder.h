#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>

#include "injection/activity/activity.h"
#include "injection/activity/call_records.h"
#include "injection/activity/held_records.h"
#include "trace/format/writer.h"

namespace streamcheck::injection {

// Turns activity records into rows, on the writer thread.
//
// It reads each record through the oldest struct of CUDA 12. Later versions only add fields at the
// end, so those reads are right for every CUPTI that open_cupti() accepts.
class ActivityDecoder {
 public:
  ActivityDecoder(const Cupti& cupti, const TraceClock& clock, WindowEdges& edges,
                  TraceWriter& writer)
      : cupti_(cupti),
        clock_(clock),
        edges_(edges),
        writer_(writer),
        calls_(cupti, clock, edges, writer) {}

  void write(FilledBuffers filled, bool last);

 private:
  // False for a record that has no times yet.
  bool write_record(const CUpti_Activity& record);
  template <class Row, class Record, class Fill>
  bool write_work(const Record& record, Fill fill);
  Int shape_of(const CUpti_ActivityKernel9& kernel);
  Int shape_of_graphs();
  void write_context(const CUpti_ActivityContext& context);
  bool write_migration(const CUpti_ActivityUnifiedMemoryCounter2& counter);
  bool write_overhead(const CUpti_ActivityOverhead& overhead);

  const Cupti& cupti_;
  const TraceClock& clock_;
  WindowEdges& edges_;
  TraceWriter& writer_;
  using Geometry = std::array<Int, 9>;
  std::map<std::string, std::map<Geometry, Int>, std::less<>> shapes_;  // by mangled name
  Int shape_count_ = 0;
  MaybeInt graph_shape_;
  HeldRecords held_;
  CallRecords calls_;
};

}  // namespace streamcheck::injection

#include "analyzer/seen_part.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "trace/control.h"
#include "trace/cuda_api.h"

namespace streamcheck {
namespace {

// Longer than any launch latency, or any return from a wait.
constexpr Ns kLongDelay = 100 * kMicrosecond;

bool is_cut(const Trace& trace, std::string_view end) {
  return std::ranges::any_of(trace.processes,
                             [&](const Process& process) { return !process.setting(end).empty(); });
}

// The last sign, up to `limit`, of work that is not in the trace: a wait that no work in it ended,
// or a stream's first work starting late.
Ns last_sign_of_unseen_work(const Trace& trace, Ns limit) {
  Ns last = trace.calls.empty() ? std::numeric_limits<Ns>::min() : trace.calls.begin()->start;
  std::vector<Ns> ends;
  Table<StreamId, bool> used(trace.streams.size());
  for (const Operation& op : trace.ops) {
    if (op.start > limit) break;
    ends.push_back(op.end);
    if (!used[op.stream] && (!op.call || op.start - trace.calls[op.call].end > kLongDelay))
      last = std::max(last, op.start);
    used[op.stream] = true;
  }
  std::ranges::sort(ends);
  for (const Call& call : trace.calls) {
    const bool may_wait = is_sync(call.kind) || is_query(call.kind) || call.kind == CallKind::kFree;
    if (!may_wait || call.end > limit || call.end - call.start < kLongDelay) continue;
    const auto next = std::ranges::lower_bound(ends, call.end - kLongDelay);
    if (next == ends.end() || *next > call.end + kLongDelay) last = std::max(last, call.end);
  }
  return last;
}

}  // namespace

Window::Span seen_part(const Trace& trace, Window::Span all) {
  if (is_cut(trace, kCaptureEnd)) {
    Window::Span called{all.start, all.start, all.start};
    for (const Operation& op : trace.ops) {
      if (!op.call) continue;
      called.end = std::max(called.end, op.end);
      called.last_issue = std::max(called.last_issue, issue_time(trace, op));
    }
    if (called.end > all.start) all = called;
  }
  // At least half of the calls' time is kept.
  if (is_cut(trace, kCaptureStart)) {
    const Ns limit = all.start + (all.last_issue - all.start) / 2;
    all.start = std::clamp(last_sign_of_unseen_work(trace, limit), all.start, limit);
  }
  return all;
}

}  // namespace streamcheck

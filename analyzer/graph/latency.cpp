#include "analyzer/graph/latency.h"

#include <algorithm>

#include "analyzer/statistics.h"

namespace streamcheck {
namespace {

// No GPU's ordinary gap is longer than this, so longer ones do not even count towards the median.
constexpr Ns kImplausible = 150 * kMicrosecond;
// Ordinary gaps reach 12 us on an H100. Slower systems get a multiple of their own typical gap.
constexpr Ns kOrdinary = 25 * kMicrosecond;
constexpr Ns kSpread = 3;

Ns limit(Ns typical) { return std::max(kOrdinary, kSpread * typical); }

// For a kind of gap that the trace does not have, as after a fix. Measured on an H100.
Ns usual(Reason reason) {
  switch (reason) {
    case Reason::kGraphEdge: return Latencies::kInGraph;
    case Reason::kConnection:
    case Reason::kCopyEngine: return kMicrosecond;
    case Reason::kIssue:
    case Reason::kStreamOrder: return 2 * kMicrosecond;
    default: return 4 * kMicrosecond;
  }
}

std::size_t end_of(const Program& program, const Node& node) {
  constexpr std::size_t kOpKinds = 3;
  if (node.kind == NodeKind::kWork) return static_cast<std::size_t>(program.op(node.work()).kind);
  if (node.kind == NodeKind::kCallback) return kOpKinds;
  const bool is_wait =
      node.kind == NodeKind::kMarker && program.steps[node.step()].kind == CallKind::kStreamWait;
  return kOpKinds + (is_wait ? 1 : 2);
}

}  // namespace

GapKind::GapKind(const Program& program, Reason reason, const Node& from, WorkId to)
    : index_(static_cast<std::uint16_t>(
          (static_cast<std::size_t>(reason) * kEnds + end_of(program, from)) * kEnds +
          static_cast<std::size_t>(program.op(to).kind))) {}

GapKind GapKind::engine() {
  GapKind kind;
  kind.index_ = static_cast<std::size_t>(Reason::kCopyEngine) * kEnds * kEnds;
  return kind;
}

Latencies::Latencies() {
  for (std::size_t i = 0; i < typical_.size(); ++i) typical_[i] = usual(GapKind::reason(i));
}

Latencies::Latencies(std::vector<std::vector<Ns>> gaps) : Latencies() {
  for (std::size_t index = 0; index < gaps.size(); ++index) {
    std::vector<Ns>& plausible = gaps[index];
    std::erase_if(plausible, [](Ns gap) { return gap > kImplausible; });
    const Ns longest = limit(median(plausible));
    // The mean, so that a long chain of gaps adds up to what it did.
    Ns sum = 0;
    Ns count = 0;
    for (const Ns gap : plausible) {
      if (gap > longest) continue;
      sum += gap;
      ++count;
    }
    if (count > 0) typical_[index] = sum / count;
  }
}

Ns Latencies::longest(GapKind kind) const { return limit(typical(kind)); }

}  // namespace streamcheck

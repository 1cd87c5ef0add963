#include <algorithm>
#include <map>

#include "analyzer/causes/patterns.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  std::vector<Suspect> suspects;
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    if (const HostCallId copy = copy_completed_by(model, call)) {
      const auto paired = std::ranges::lower_bound(suspects, copy, {}, &Suspect::call);
      if (paired == suspects.end() || paired->call != copy) continue;
      // Whoever reads a few bytes back and syncs is waiting for a result: that is host-sync's. So
      // is the sync after a larger download, which pinning does not make needless.
      const Operation& op = program.op(program.calls[copy].first_work);
      if (is_readback(model, op)) {
        suspects.erase(paired);
      } else if (op.direction == Direction::kUpload) {
        paired->cost += call.end - call.start;
        suspects.push_back({id, Change::kRemoved, 0, copy});
      }
    }
    if (!call.label || call.work_count == 0 || call.kind == CallKind::kGraphLaunch) continue;
    const Operation& copy = program.op(call.first_work);
    if (copy.host_memory != MemoryKind::kPageable || is_scalar_upload(model, copy) ||
        (call.kind == CallKind::kCopy && is_readback(model, copy)))
      continue;
    suspects.push_back({id, Change::kPinned,
                        std::max(call.end - call.start, program.work[call.first_work].length())});
  }
  return suspects;
}

// A loop pins its buffers before it begins. A single copy has to earn that back.
void add_pinning(const Model& model, std::vector<Suspect>& suspects) {
  std::map<std::pair<Int, Direction>, Int> copies;
  std::map<Int, Int> pinned;
  for (Suspect& suspect : suspects) {
    if (suspect.part_of) continue;
    const Operation& copy = model.program.op(model.program.calls[suspect.call].first_work);
    // A download may go to the buffer of an upload, but two uploads are from two.
    if (++copies[{copy.bytes, copy.direction}] <= pinned[copy.bytes]) continue;
    ++pinned[copy.bytes];
    suspect.edit =
        Edit::costs_more(scaled(copy.bytes, 1 / model.calibration().pinning_rate), Change::kPinned);
  }
}

Advice advise(const Case& found) {
  const Model& model = found.model;
  const Operation& copy = model.program.op(found.call().first_work);
  const PinnedRate& pinned = model.pinned[model.trace().device_of(copy.stream)];
  const double rate =
      static_cast<double>(copy.bytes) / static_cast<double>(std::max<Ns>(1, copy.end - copy.start));
  std::vector<Fact> evidence{held_thread(model, found.worst)};
  if (copy.bytes >= model.calibration().slice_bytes && rate < pinned.bytes_per_ns[0]) {
    evidence.emplace_back(
        Remark{pinned.measured ? "It moved {} GB/s; pinned copies in this trace reach {}."
                               : "It moved {} GB/s; pinned, this link should reach {} to {}.",
               {fmt::format("{:.1f}", rate), fmt::format("{:.0f}", pinned.bytes_per_ns[0]),
                fmt::format("{:.0f}", pinned.bytes_per_ns[1])}});
  }
  const bool unsure =
      found.assessment->safety == Safety::kUnknown && found.call().kind == CallKind::kCopyAsync;
  return {
      .headline = {"{} of pageable memory took {}",
                   {count_text(found.calls, "copy", "copies"), duration_text(found.cost)}},
      .evidence = std::move(evidence),
      .fix = fix_text(
          found, copy.direction == Direction::kUpload ? Remedy::kPinUpload : Remedy::kPinDownload,
          fmt::format("allocate the host buffer once with cudaMallocHost, or pin it with "
                      "cudaHostRegister{}",
                      unsure ? "; wait for the copy before the host reads or refills it" : "")),
      .check =
          "an asynchronous copy will then return before it is done: sync before you read or reuse "
          "the buffer"};
}

}  // namespace

extern const Cause kPageableMemory{.name = "pageable-memory",
                                   .grouping = Grouping::kByFunction,
                                   .recurrence = Recurrence::kIfRepeated,
                                   .find = find,
                                   .advise = advise,
                                   .when_once = add_pinning,
                                   .removes_order = true};

}  // namespace streamcheck

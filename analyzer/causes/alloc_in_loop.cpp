#include <algorithm>

#include "analyzer/causes/patterns.h"

namespace streamcheck {
namespace {

std::vector<Suspect> find(const Model& model) {
  const Program& program = model.program;
  std::vector<Suspect> suspects = acquiring_and_releasing(model, CallKind::kAlloc, CallKind::kFree);
  // All that a library does for one call of the user's goes with it, the time between included.
  Table<ThreadId, HostCallId> firsts(model.trace().threads.size());
  for (const HostCallId id : program.calls.ids()) {
    const HostCall& call = program.calls[id];
    if (call.first_work.value == program.work.size()) break;
    if (!call.label) continue;
    HostCallId& first = firsts[call.thread];
    if (!serves_handle(model, call)) {
      first = {};
    } else if (first && site_of(model, program.calls[first])->line == site_of(model, call)->line) {
      suspects.push_back({id, Change::kRemoved | Change::kNoGap, 0, first});
    } else {
      suspects.push_back({first = id, Change::kRemoved});
    }
  }
  std::ranges::sort(suspects, {}, &Suspect::call);
  for (const Suspect& suspect : suspects) {
    if (!suspect.part_of) continue;
    std::ranges::lower_bound(suspects, suspect.part_of, {}, &Suspect::call)->cost =
        program.calls[suspect.call].end - program.calls[suspect.part_of].start;
  }
  return suspects;
}

Advice advise(const Case& found) {
  if (serves_handle(found.model, found.call())) {
    const std::string& library = site_of(found.model, found.call())->library;
    return {
        .headline = {"{} to make or destroy a {} handle or plan took {}",
                     {count_text(found.calls, "call"), library, duration_text(found.cost)}},
        .evidence = {Remark{"Making one allocates device memory. Destroying one frees it, which "
                            "waits for the device."}},
        .fix = fix_text(found, Remedy::kReuseAllocations, "make it once, and keep it"),
        .check = "destroying it also waited for the device: sync where the host needs a result"};
  }
  return {.headline = {"{} to allocate or free device memory took {}",
                       {count_text(found.calls, "call"), duration_text(found.cost)}},
          .evidence = {held_thread(found.model, found.worst)},
          .fix = fix_text(found, Remedy::kReuseAllocations,
                          "allocate once before the loop and reuse the buffer, or use "
                          "cudaMallocAsync and cudaFreeAsync"),
          .check =
              "a free also waits for the device: work that overlaps will need a buffer for each "
              "stream"};
}

}  // namespace

extern const Cause kAllocInLoop{.name = "alloc-in-loop",
                                .grouping = Grouping::kByFunction,
                                .recurrence = Recurrence::kIfRepeatedAfterWarmUp,
                                .find = find,
                                .advise = advise,
                                .once = Once::kFixed,
                                .removes_order = true};

}  // namespace streamcheck

#include <algorithm>
#include <array>

#include "base/statistics.h"
#include "trace/import/json_events.h"
#include "trace/import/nsys.h"

namespace streamcheck {
namespace {

constexpr int kDeepestStack = 1000;

// kUnknown for a call that does not wait.
HostState state_in(std::string_view call) {
  using enum HostState;
  // The first that is part of the name counts.
  constexpr auto kStates = std::to_array<std::pair<std::string_view, HostState>>(
      {{"unlock", kUnknown}, {"sleep", kAsleep},   {"clock_get", kUnknown}, {"lock", kLock},
       {"cond_wait", kLock}, {"timedwait", kLock}, {"sem_wait", kLock},     {"barrier", kLock},
       {"join", kLock},      {"futex", kLock},     {"pthread", kUnknown},   {"poll", kBlocked},
       {"select", kBlocked}, {"recv", kBlocked},   {"send", kBlocked},      {"accept", kBlocked},
       {"wait", kBlocked},   {"read", kIo},        {"write", kIo},          {"open", kIo},
       {"close", kIo},       {"sync", kIo},        {"flush", kIo},          {"stat", kIo},
       {"fget", kIo},        {"fput", kIo}});
  for (const auto& [part, state] : kStates) {
    if (call.find(part) != std::string_view::npos) return state;
  }
  return kUnknown;
}

struct ThreadRows {
  std::vector<SampleRow> waits;  // its calls of the OS runtime, by start
  std::vector<SampleRow> native;
  std::vector<SampleRow> python;
};

SampleRow row_at(Int global_thread, Ns start) {
  return {.process = pid_of(global_thread),
          .thread = low_id(global_thread),
          .start = start,
          .state = HostState::kRunning};
}

void read_waits(const NsysTables& tables, Interner& ids, std::map<Int, ThreadRows>& threads) {
  const NsysChains chains = read_chains(tables, "OSRT_CALLCHAINS", [](Int) { return true; });
  tables.each_of_integers(
      "OSRT_API", {"globalTid", "start", "end", "nameId", "nestingLevel", "callchainId"},
      [&](const IntegerRow& query) {
        const auto thread = threads.find(query.integer(0));
        if (thread == threads.end() || query.integer(4) > 0) return;
        SampleRow row = row_at(thread->first, query.integer(1));
        const std::string_view name = tables.string(query.integer(3));
        row.duration = length(row.start, query.integer(2));
        row.state = state_in(name);
        if (row.state == HostState::kUnknown) return;
        row.frame = chains.frame(ids, row.process, query.maybe_integer(5));
        if (!row.frame)
          row.frame = ids.frame(row.process, {}, {.module = "libc.so", .function = name});
        thread->second.waits.push_back(row);
      });
}

void read_native(const NsysTables& tables, Interner& ids, std::map<Int, ThreadRows>& threads) {
  std::map<Int, std::pair<Int, Ns>> events;
  tables.each_of_integers("COMPOSITE_EVENTS", {"id", "globalTid", "start", "cpuCycles"},
                          [&](const IntegerRow& query) {
                            // One with no cycles was taken as the thread left its core.
                            if (threads.contains(query.integer(1)) && query.maybe_integer(3) != 0)
                              events[query.integer(0)] = {query.integer(1), query.integer(2)};
                          });
  const NsysChains chains =
      read_chains(tables, "SAMPLING_CALLCHAINS", [&](Int id) { return events.contains(id); });
  // Often only every few samples has its callers.
  const auto is_deep = [](const auto& chain) { return chain.second.size() > 1; };
  const bool any_deep = std::ranges::any_of(chains.by_id, is_deep);
  for (const auto& [id, event] : events) {
    const auto chain = chains.by_id.find(id);
    if (chain == chains.by_id.end() || (any_deep && !is_deep(*chain))) continue;
    SampleRow& row = threads[event.first].native.emplace_back(row_at(event.first, event.second));
    row.frame = chains.frame(ids, row.process, id);
  }
}

// False if the export was made without them, although they were taken.
bool read_python(const NsysTables& tables, Interner& ids, std::map<Int, ThreadRows>& threads) {
  constexpr std::string_view kDomain = "Python Periodic Sampling";
  bool taken = false;
  bool exported = false;
  tables.each(
      "NVTX_EVENTS", {"globalTid", "start", "text", "jsonText", "jsonTextId"},
      [&](const Statement& query) {
        taken = taken || query.text(2) == kDomain;
        const std::string text(query.maybe_integer(4) ? tables.string(query.integer(4))
                                                      : query.text(3));
        if (text.find(kDomain) == std::string::npos) return;
        exported = true;
        const JsonObject sample = flatten_json(text);
        SampleRow row = row_at(query.integer(0), query.integer(1));
        const Int count = std::min<Int>(sample.integer("Frames count").value_or(0), kDeepestStack);
        for (int depth = static_cast<int>(std::max<Int>(count, 0)) - 1; depth >= 0; --depth) {
          const auto number = [&](std::string_view key) {
            return sample.integer(key, depth).value_or(0);
          };
          row.frame = ids.frame(row.process, row.frame,
                                {.function = tables.string(number("Function")),
                                 .file = tables.string(number("File")),
                                 .line = number("Line"),
                                 .python = true});
        }
        threads[query.integer(0)].python.push_back(row);
      });
  return exported || !taken;
}

// Python's frames say most, and then the other rows only give their state.
void add_thread(ThreadRows& rows, TraceBuilder& builder) {
  const bool python = !rows.python.empty();
  std::vector<SampleRow>& looks = python ? rows.python : rows.native;
  std::ranges::stable_sort(looks, {}, &SampleRow::start);
  std::ranges::stable_sort(rows.waits, {}, &SampleRow::start);
  std::vector<Ns> periods;
  for (std::size_t i = 1; i < looks.size(); ++i)
    periods.push_back(length(looks[i - 1].start, looks[i].start));
  const Ns period = median(std::move(periods), kMillisecond);
  for (SampleRow& row : looks) {
    const auto next = std::ranges::upper_bound(rows.waits, row.start, {}, &SampleRow::start);
    const bool waits =
        next != rows.waits.begin() && length((next - 1)->start, row.start) < (next - 1)->duration;
    if (waits) row.state = (next - 1)->state;
    row.weight = period;
    if (python || !waits) builder.add(row);
  }
  if (python) return;
  for (const SampleRow& row : rows.waits) builder.add(row);
}

}  // namespace

NsysChains read_chains(const NsysTables& tables, std::string_view table,
                       const std::function<bool(Int)>& wanted) {
  NsysChains chains;
  tables.each_of_integers(table,
                          {"id", "stackDepth", "module", "symbol", "originalIP", "unresolved",
                           "kernelMode", "specialEntry"},
                          [&](const IntegerRow& row) {
                            if (!wanted(row.integer(0)) || row.integer(6) != 0 ||
                                row.integer(7) != 0 || row.integer(1) > kDeepestStack)
                              return;
                            // Where the innermost function was does not tell one call from another.
                            chains.by_id[row.integer(0)].push_back(
                                {row.integer(1), tables.string(row.integer(2)),
                                 row.integer(5) != 0 ? "" : tables.string(row.integer(3)),
                                 row.integer(1) > 0 ? row.integer(4) : 0});
                          });
  for (auto& [id, chain] : chains.by_id)
    std::ranges::stable_sort(chain, std::greater(), &NsysChains::Entry::depth);
  return chains;
}

MaybeInt NsysChains::frame(Interner& ids, Int process, MaybeInt chain) const {
  const auto found = chain ? by_id.find(*chain) : by_id.end();
  MaybeInt frame;
  if (found == by_id.end()) return frame;
  for (const Entry& entry : found->second) {
    frame =
        ids.frame(process, frame,
                  {.module = entry.module, .address = entry.address, .function = entry.function});
  }
  return frame;
}

void import_nsys_samples(const NsysTables& tables, const std::set<Int>& threads, Interner& ids,
                         TraceBuilder& builder) {
  std::map<Int, ThreadRows> rows;
  for (const Int thread : threads) rows[thread];
  read_waits(tables, ids, rows);
  read_native(tables, ids, rows);
  if (!read_python(tables, ids, rows)) {
    builder.warn(
        "Python's samples are not in this export; for lines, make it with `nsys export "
        "--include-json=true`");
  }
  for (auto& [thread, own] : rows) add_thread(own, builder);
}

}  // namespace streamcheck

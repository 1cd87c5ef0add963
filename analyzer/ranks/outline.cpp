// Boils a replay down to what each exchange waits for. Every node of the graph gets the few earlier
// exchanges that can decide its time, with the longest path from the end of each.

#include <algorithm>

#include "analyzer/ranks/party.h"
#include "analyzer/replay/precedence.h"
#include "base/parallel.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

// One for the host, one for the compute, and one for each of a few streams that communicate.
constexpr std::size_t kMostSources = 6;
// Each costs a replay here, and another of the whole job.
constexpr std::size_t kMostFixes = 4;

class Outliner {
 public:
  Outliner(const Model& model, const Edits& edits, ReplayOptions options)
      : program_(model.program),
        costs_(model, edits, options),
        graph_(program_, edits, options.estimate),
        known_(program_.work.size()),
        last_in_stream_(model.trace().streams.size()) {
    options.with_times = true;
    times_ = replay(model, edits, options).times;
    sets_.push_back({{}});
    while (graph_.grow([this](NodeId id, std::span<const Edge> inputs) { add(id, inputs); })) {
    }
  }

  Outline outline(std::span<const WorkId> work) const {
    Outline outline;
    const auto number = [&](ExchangeId id) {
      return id ? static_cast<std::uint32_t>(std::ranges::lower_bound(work, exchanges_[id].work) -
                                             work.begin())
                : Outline::kOrigin;
    };
    for (const WorkId id : work) {
      if (known_[id]) {
        for (const Source& source : exchanges_[known_[id]].sources)
          outline.links.push_back({number(source.exchange), static_cast<float>(source.lag)});
      }
      outline.ends.push_back(outline.links.size());
    }
    return outline;
  }

 private:
  using ExchangeId = Id<struct ExchangeTag>;
  struct Source {
    ExchangeId exchange{};  // none for the origin
    Ns lag = 0;
  };
  using Sources = std::vector<Source>;
  // A moment: this long after those of a set. Most nodes share their input's.
  struct Moment {
    std::uint32_t set = 0;
    Ns lag = 0;
  };
  struct Known {
    WorkId work{};
    Sources sources{};  // of its start
    Moment start{};
    Ns forced = 0;  // the lags from each exchange of its stream to the next, up to this one
  };

  Ns time_of(const Source& source) const {
    return source.lag + (source.exchange ? times_[exchanges_[source.exchange].work].second : 0);
  }
  StreamId stream_of(ExchangeId id) const { return program_.op(exchanges_[id].work).stream; }

  // Whether a path through `later` is never shorter, however quick the exchanges become.
  bool covers(const Source& later, const Source& earlier) const {
    if (later.exchange == earlier.exchange) return later.lag >= earlier.lag;
    if (!later.exchange) return false;
    return std::ranges::any_of(exchanges_[later.exchange].sources, [&](const Source& via) {
      if (via.exchange == earlier.exchange) return via.lag + later.lag >= earlier.lag;
      return via.exchange && earlier.exchange && via.exchange > earlier.exchange &&
             stream_of(via.exchange) == stream_of(earlier.exchange) &&
             exchanges_[via.exchange].forced - exchanges_[earlier.exchange].forced + via.lag +
                     later.lag >=
                 earlier.lag;
    });
  }

  Moment latest(const Moment& a, const Moment& b) {
    if (a.set == b.set) return {a.set, std::max(a.lag, b.lag)};
    merged_.clear();
    for (const Source& source : sets_[a.set])
      merged_.push_back({source.exchange, source.lag + a.lag});
    bool changed = false;
    for (Source source : sets_[b.set]) {
      source.lag += b.lag;
      if (std::ranges::any_of(merged_, [&](const Source& own) { return covers(own, source); }))
        continue;
      std::erase_if(merged_, [&](const Source& own) { return covers(source, own); });
      merged_.push_back(source);
      changed = true;
    }
    if (!changed) return a;
    if (merged_.size() > kMostSources) {
      // The longest path stays, since it decides once waits are gone; and those that decide now.
      std::iter_swap(merged_.begin(), std::ranges::max_element(merged_, {}, &Source::lag));
      std::ranges::sort(merged_.begin() + 1, merged_.end(), std::greater(),
                        [&](const Source& source) { return time_of(source); });
      merged_.resize(kMostSources);
    }
    sets_.push_back(merged_);
    return {static_cast<std::uint32_t>(sets_.size() - 1)};
  }

  void add(NodeId id, std::span<const Edge> inputs) {
    const Node node = graph_[id];
    Moment start{0, costs_.first_start(node)};
    for (const Edge& edge : inputs) {
      Moment from = ends_[edge.from];
      if (edge.from_start) {
        const WorkId work = graph_[edge.from].work();
        from = known_[work]
                   ? exchanges_[known_[work]].start
                   : Moment{from.set, from.lag - (times_[work].second - times_[work].first)};
      }
      from.lag += costs_.lag(graph_[edge.from], edge.reason, node);
      start = &edge == inputs.data() ? from : latest(from, start);
    }
    if (node.kind != NodeKind::kWork) {
      ends_.add({start.set, start.lag + costs_.length(node)});
      return;
    }
    const auto [began, ended] = times_[node.work()];
    Ns ready = 0;
    for (const Source& source : sets_[start.set])
      ready = std::max(ready, time_of(source) + start.lag);
    start.lag += std::max<Ns>(0, began - ready);
    ends_.add(program_.communicates(node.work()) ? add_exchange(node.work(), start)
                                                 : Moment{start.set, start.lag + ended - began});
  }

  Moment add_exchange(WorkId work, const Moment& start) {
    Known known{work, sets_[start.set], start};
    ExchangeId& previous = last_in_stream_[program_.op(work).stream];
    if (previous) known.forced = exchanges_[previous].forced;
    for (Source& source : known.sources) {
      source.lag += start.lag;
      if (previous && source.exchange == previous) known.forced += source.lag;
    }
    previous = known_[work] = exchanges_.add(std::move(known));
    sets_.push_back({{previous}});
    return {static_cast<std::uint32_t>(sets_.size() - 1)};
  }

  const Program& program_;
  Costs costs_;
  Graph graph_;
  Table<WorkId, std::pair<Ns, Ns>> times_;
  Table<WorkId, ExchangeId> known_;
  Table<StreamId, ExchangeId> last_in_stream_;
  Table<ExchangeId, Known> exchanges_;
  Table<NodeId, Moment> ends_;
  std::vector<Sources> sets_;
  Sources merged_;
};

void add_resizes(const Model& model, const Edits& edits, std::span<const WorkId> work,
                 Outline& outline) {
  for (std::uint32_t i = 0; i < work.size(); ++i) {
    const HostCallId call = model.program.work[work[i]].call;
    if (has(edits[call], Change::kRemoved)) {
      outline.resizes.push_back({i, Outline::Resize::kRemoved});
    } else if (has(edits[call], Change::kWorkTakes)) {
      const Ns before = model.length_alone(work[i]);
      const Ns after = edits.work_length(call);
      outline.resizes.push_back({i, after < before ? static_cast<float>(share(after, before)) : 1,
                                 static_cast<float>(std::max<Ns>(0, after - before))});
    }
  }
}

}  // namespace

void add_outlines(const Model& model, const Diagnosis& diagnosis, Party& party) {
  struct Way {
    Outline* outline;
    Fixes fixes{};
    ReplayOptions options{.without_recorder = true, .keeps_host_work = true};
  };
  std::vector<Way> ways{{&party.recorded, {}, {}}, {&party.unchanged}};
  party.fixed.reserve(kMostFixes);
  Fixes all;
  for (std::size_t i = 0; i < diagnosis.findings.size(); ++i) {
    const Finding& finding = diagnosis.findings[i];
    if (finding.paid_once || finding.phase != diagnosis.loops.main) continue;
    all.push_back(finding.fix.get());
    if (all.size() > kMostFixes) continue;
    ways.push_back({&party.fixed.emplace_back(Party::Fixed{i}).outline, {finding.fix.get()}});
    ways.back().options.keeps_host_work = !finding.advice.upper_bound;
  }
  if (all.size() > 1) ways.push_back({&party.all_fixed, all});

  const std::vector<WorkId> work = exchanged_work(model.program);
  parallel_for(ways.size(), [&](std::size_t i) {
    const Edits edits = edits_of(ways[i].fixes, HostCallId(0), model.program.calls.size());
    *ways[i].outline = Outliner(model, edits, ways[i].options).outline(work);
    add_resizes(model, edits, work, *ways[i].outline);
  });
}

}  // namespace streamcheck

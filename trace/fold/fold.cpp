#include "trace/fold/fold.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/kinds_of.h"

namespace streamcheck {
namespace {

// Below this many pieces, reading all of a file is about as quick as counting it first.
constexpr Int kFewestPieces = 16;
// Of each sum that the census has.
constexpr double kTolerance = 0.01;
constexpr std::size_t kMostKinds = 12;
// Pieces that are read because some sort of call is first or last seen there.
constexpr std::size_t kMostForRareCalls = 12;
// A stretch begins with work from before it still in the queue, so this much of it counts for
// nothing.
constexpr Int kLeadShare = 16;

// The buckets from `first` up to `end`.
struct Part {
  std::size_t first = 0;
  std::size_t end = 0;
};

class Folder {
 public:
  Folder(Census census, const Selection& selection)
      : census_(std::move(census)), buckets_(census_.buckets), selection_(selection) {
    issued_before_.push_back(0);
    for (const Bucket& bucket : buckets_) {
      issued_before_.push_back(issued_before_.back() + bucket.all_operations());
      reached_.push_back(std::max({reached_.empty() ? -Bucket::kHighest : reached_.back(),
                                   bucket.work.last, bucket.call_starts.first}));
    }
    first_work_ = std::ranges::upper_bound(issued_before_, 0) - issued_before_.begin() - 1;
  }

  // Empty if all is to be read.
  std::vector<Part> choose(Fold& fold) {
    if (first_work_ == buckets_.size()) return {};
    const Part window = find_window();
    std::vector<Part> parts;
    if (operations_in(window) > selection_.fold_from) parts = fold_window(window, fold);
    if (!fold && operations_in(window) == issued_before_.back()) return {};
    if (!fold) parts = {window};
    // The window counts from the first operation, and a hint tells where the last one ends.
    parts.push_back({0, first_work_ + 1});
    parts.push_back({std::ranges::lower_bound(issued_before_, issued_before_.back()) -
                         issued_before_.begin() - std::size_t{1},
                     buckets_.size()});
    return joined(std::move(parts));
  }

  Bucket sum_of(const Part& part) const {
    Bucket sum;
    for (std::size_t i = part.first; i < part.end; ++i) sum.add(buckets_[i]);
    return sum;
  }

 private:
  Int operations_in(const Part& part) const {
    return issued_before_[part.end] - issued_before_[part.first];
  }
  Ns start_of(std::size_t bucket) const {
    return bucket < buckets_.size() ? buckets_[bucket].call_starts.first : Bucket::kHighest;
  }
  // The first bucket whose calls all come after that time.
  std::size_t bucket_after(Ns time) const {
    return std::ranges::upper_bound(buckets_, time, {},
                                    [](const Bucket& one) { return one.call_starts.first; }) -
           buckets_.begin();
  }
  // The last bucket that has this many operations between it and `from`, if there is one.
  std::size_t back_from(std::size_t from, Int operations, std::size_t limit) const {
    while (from > limit && operations > 0) operations -= buckets_[--from].all_operations();
    return from;
  }

  static std::vector<Part> joined(std::vector<Part> parts) {
    std::ranges::sort(parts, {}, &Part::first);
    std::vector<Part> apart;
    for (const Part& part : parts) {
      if (apart.empty() || part.first > apart.back().end) apart.push_back(part);
      apart.back().end = std::max(apart.back().end, part.end);
    }
    return apart;
  }

  // The first operation was issued between its bucket's first call and its own start.
  Part find_window() const {
    Part window{0, buckets_.size()};
    const Bucket& first = buckets_[first_work_];
    if (selection_.from) {
      const Ns from = std::min(first.call_starts.first, first.work.first) + *selection_.from;
      window.first =
          std::min<std::size_t>(std::ranges::lower_bound(reached_, from) - reached_.begin(),
                                std::max<std::size_t>(bucket_after(from), 1) - 1);
    }
    if (selection_.to)
      window.end = std::max(window.first + 1, bucket_after(first.work.first + *selection_.to));
    return window;
  }

  // How many operations the host was ahead of the GPU, at most.
  Int longest_lag(const Part& window) const {
    Int lag = 0;
    for (std::size_t i = window.first; i < window.end; ++i) {
      const std::size_t end = std::clamp(bucket_after(buckets_[i].work.last), i + 1, window.end);
      lag = std::max(lag, operations_in({i, end}));
    }
    return lag;
  }

  // From the end of the work before it to the end of its own, as a step counts.
  double length_of(const Part& piece) const {
    const Ns from = piece.first > first_work_ ? reached_[piece.first - 1] : start_of(first_work_);
    return static_cast<double>(std::max<Ns>(1, reached_[piece.end - 1] - from));
  }

  void cut(const Part& window, Int operations) {
    pieces_ = {{window.first, window.first}};
    for (std::size_t i = window.first; i < window.end; ++i) {
      if (operations_in(pieces_.back()) >= operations && operations_in({i, window.end}) > 0)
        pieces_.push_back({i, i});
      ++pieces_.back().end;
    }
  }

  // Nothing for an id outside the window.
  std::optional<std::size_t> piece_with(Int id) const {
    const auto later = std::ranges::upper_bound(
        pieces_, id, {}, [&](const Part& piece) { return buckets_[piece.first].ids.first; });
    if (later == pieces_.begin() || id > buckets_[pieces_.back().end - 1].ids.last)
      return std::nullopt;
    return later - pieces_.begin() - 1;
  }

  // The first and the last, and those that hold what the others may lack. Two of a sort show that
  // it recurs.
  std::set<std::size_t> pieces_of_their_own(Fold& fold) const {
    std::set<std::size_t> own{0, pieces_.size() - 1};
    std::vector<Census::Sort> sorts = census_.sorts;
    std::ranges::stable_sort(sorts, std::greater(), &Census::Sort::time);
    const auto is_read = [&](const std::optional<std::size_t>& piece) {
      return piece && own.contains(*piece);
    };
    for (const bool twice : {false, true}) {
      for (const Census::Sort& sort : sorts) {
        const std::array ends{piece_with(sort.ids.first), piece_with(sort.ids.last)};
        if (!twice && std::ranges::any_of(ends, is_read)) continue;
        const auto piece = twice     ? (is_read(ends[0]) ? ends[1] : ends[0])
                           : ends[0] ? ends[0]
                                     : ends[1];
        // What is still seen in the last two pieces is most likely in all.
        if (!piece || (twice && *piece + 2 >= pieces_.size())) continue;
        if (own.size() < 2 + kMostForRareCalls) own.insert(*piece);
        if (!twice && !own.contains(*piece)) ++fold.unread_calls;
      }
    }
    return own;
  }

  Population population(const std::set<std::size_t>& own) const {
    Population all{.weights = std::vector<double>(pieces_.size(), 1), .groups = {{}}};
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      const Bucket sum = sum_of(pieces_[i]);
      std::vector<double> features{length_of(pieces_[i])};
      features.insert(features.end(), sum.work_time.begin(), sum.work_time.end());
      features.insert(features.end(), sum.call_time.begin(), sum.call_time.end());
      all.features.resize(features.size());
      for (std::size_t feature = 0; feature < features.size(); ++feature)
        all.features[feature].push_back(features[feature]);
      (own.contains(i) ? all.groups.emplace_back() : all.groups.front()).push_back(i);
    }
    return all;
  }

  // By piece: how many times as long as itself the pieces are that it stands for.
  std::map<std::size_t, double> weigh(Fold& fold) const {
    const std::set<std::size_t> own = pieces_of_their_own(fold);
    const Population all = population(own);
    std::vector<Kind> kinds = kinds_of(all, kTolerance, own.size() + kMostKinds);
    std::map<std::size_t, double> weights;
    for (const Kind& kind : kinds) weights[kind.typical] = 0;
    // One stretch is longer, so that even very long steps come round in it.
    const std::size_t commonest = std::ranges::max_element(kinds, {}, &Kind::weight)->typical;
    for (const std::size_t neighbour : {commonest - 1, commonest + 1}) {
      if (neighbour < pieces_.size()) weights.try_emplace(neighbour, 0);
    }
    const std::vector<double>& lengths = all.features.front();
    for (const Kind& kind : kinds) {
      for (const std::size_t member : kind.members) {
        const std::size_t read = weights.contains(member) ? member : kind.typical;
        weights[read] += lengths[member] / lengths[read];
      }
    }
    return weights;
  }

  std::vector<Part> fold_window(const Part& window, Fold& fold) {
    const Int lag = longest_lag(window);
    constexpr Int kLagsInAPiece = 4;
    cut(window, std::max(selection_.piece_operations, kLagsInAPiece * lag));
    if (std::ssize(pieces_) < kFewestPieces) return {};
    Fold made{.operations = sum_of(window).operations};
    const std::map<std::size_t, double> weights = weigh(made);
    if (2 * weights.size() > pieces_.size()) return {};

    const Int lead = std::max(lag, selection_.piece_operations / kLeadShare);
    std::vector<Part> parts;
    for (const auto& [index, weight] : weights) {
      const Part& piece = pieces_[index];
      const std::size_t limit = parts.empty() ? window.first : parts.back().end;
      const std::size_t led_from = back_from(piece.first, lead, limit);
      // Its work runs into the stretch, though its calls are outside.
      const std::size_t read_from = back_from(led_from, lag, limit);
      const bool continues = !parts.empty() && read_from == limit;
      if (const std::size_t from = continues ? limit : led_from; from < piece.first)
        made.pieces.push_back({start_of(from), 0});
      made.pieces.push_back({start_of(piece.first), weight});
      if (!continues) {
        parts.push_back({read_from, piece.end});
        made.stretches.push_back({start_of(led_from), 0});
      }
      parts.back().end = piece.end;
      made.stretches.back().last_issue = start_of(piece.end) - 1;
    }
    fold = std::move(made);
    return parts;
  }

  Census census_;
  const std::vector<Bucket>& buckets_;
  const Selection& selection_;
  std::vector<Int> issued_before_;  // by bucket, and for the end
  std::vector<Ns> reached_;         // when all of its work and all before that had ended
  std::size_t first_work_ = 0;
  std::vector<Part> pieces_;
};

template <class Condition>
std::string any_of(const std::vector<Bucket>& parts, Condition condition) {
  std::vector<std::string> each;
  for (const Bucket& part : parts) each.push_back(condition(part));
  return fmt::format("({})", fmt::join(each, ") OR ("));
}

void restrict_to(const std::vector<Bucket>& parts, const FileLayout& layout, Database& db) {
  const std::string by_id = any_of(parts, [&](const Bucket& part) {
    // The plus keeps SQLite from preferring an index that a file may have to the rowids.
    return fmt::format("+{} BETWEEN {} AND {}", layout.correlation, part.ids.first, part.ids.last);
  });
  for (std::size_t table = 0; table < layout.counted.size(); ++table) {
    Database::Restriction rows{by_id, {{0, -1}}};
    for (const Bucket& part : parts) {
      if (const Bucket::Extent& rowids = part.rowids[table]; !rowids.empty())
        rows.rowids.emplace_back(rowids.first, rowids.last);
    }
    db.restrict(std::string(layout.counted[table].table), std::move(rows));
  }
  for (const std::string_view table : layout.by_correlation)
    db.restrict(std::string(table), {by_id});
  for (const FileLayout::Timed& timed : layout.by_time) {
    db.restrict(std::string(timed.table), {any_of(parts, [&](const Bucket& part) {
                  // Before the first call and after the last, a thread is sampled too.
                  const Ns until = std::max(part.call_starts.last, part.work.last);
                  return fmt::format(
                      "{} >= {} AND start <= {}", timed.end,
                      &part == &parts.front() ? -Bucket::kHighest : part.call_starts.first,
                      &part == &parts.back() ? Bucket::kHighest : until);
                })});
  }
}

}  // namespace

Fold select_rows(Database& db, const FileLayout& layout, const Selection& selection) {
  Int operations = 0;
  for (std::size_t i = 1; i < layout.counted.size(); ++i)
    operations += db.likely_rows(layout.counted[i].table);
  const bool narrows = selection.from || selection.to;
  if (operations <= (narrows ? kFewestPieces * selection.piece_operations : selection.fold_from))
    return {};
  std::optional<Census> census = take_census(db, layout);
  if (!census) return {};
  Folder folder(std::move(*census), selection);
  Fold fold;
  std::vector<Bucket> parts;
  for (const Part& part : folder.choose(fold)) parts.push_back(folder.sum_of(part));
  if (!parts.empty()) restrict_to(parts, layout, db);
  return fold;
}

}  // namespace streamcheck

#include "analyzer/ranks/matching.h"

#include <tsl/robin_map.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <numeric>
#include <optional>

#include "base/statistics.h"

namespace streamcheck {
namespace {

// These bound the time that a large job takes.
constexpr std::size_t kMostCompared = 200;
constexpr Int kMostShift = 16;
constexpr std::size_t kMostGuessedGroups = 64;
// A drift needs a few pairs at each end. No clock that is kept by NTP drifts faster.
constexpr std::size_t kPairsForDrift = 12;
constexpr double kMostDrift = 500e-6;

struct Seat {
  std::uint32_t party = 0;
  const Lane* lane = nullptr;
  Int shift = 0;  // from a place in the lane to a number in the series, if it has no numbers

  Int number(std::size_t place) const {
    return lane->numbers.empty() ? static_cast<Int>(place) + shift : lane->numbers[place];
  }
};

// A kernel of a party whose clock is known, on the job's; and one of another, on its own.
using Pairs = std::vector<std::pair<Exchange, Exchange>>;

// The kernels of a collective end together.
Clock clock_from(const Pairs& pairs) {
  const auto middle = [&](std::size_t from, std::size_t to) {
    std::vector<Ns> offsets;
    for (std::size_t i = from; i < to; ++i)
      offsets.push_back(pairs[i].first.end - pairs[i].second.end);
    return Clock{pairs[(from + to - 1) / 2].second.end, median(offsets)};
  };
  const auto with_error = [&](Clock clock) {
    std::vector<Ns> errors;
    for (const auto& [known, own] : pairs) errors.push_back(std::abs(known.end - clock(own.end)));
    constexpr double kMost = 0.75;
    clock.error = quantile(errors, kMost);
    return clock;
  };
  const Clock steady = with_error(middle(0, pairs.size()));
  if (pairs.size() < kPairsForDrift) return steady;
  Clock early = middle(0, pairs.size() / 3);
  const Clock late = middle(pairs.size() - pairs.size() / 3, pairs.size());
  early.drift =
      std::clamp(share(late.offset - early.offset, late.at - early.at), -kMostDrift, kMostDrift);
  early = with_error(early);
  return 2 * early.error < steady.error ? early : steady;
}

class Matcher {
 public:
  Matcher(std::span<const Party> parties, const Calibration& calibration)
      : parties_(parties), calibration_(calibration), aligned_(parties.size()) {
    result_.firsts = {0};
    result_.clocks.resize(parties.size());
    for (std::uint32_t i = 0; i < parties.size(); ++i) {
      result_.firsts.push_back(result_.firsts.back() + parties[i].exchanges.size());
      may_be_stage_.push_back(std::ranges::any_of(parties[i].lanes, &Lane::may_be_pairs));
      for (const Lane& lane : parties[i].lanes) unseated_[lane.key].seats.push_back({i, &lane});
    }
  }

  // From each party to those that it meets, and by collectives before pairs, whose ends agree less.
  Matching run() && {
    for (std::uint32_t root = 0; root < parties_.size(); ++root) {
      if (!aligned_[root]) align(root, {});
      while (!queues_[0].empty() || !queues_[1].empty()) {
        std::deque<Seat>& queue = queues_[queues_[0].empty() ? 1 : 0];
        const Seat seat = queue.front();
        queue.pop_front();
        gather_around(seat);
      }
    }
    list_meetings();
    split_lengths();
    return std::move(result_);
  }

 private:
  struct Unseated {
    std::vector<Seat> seats;
    std::size_t groups = 0;
  };

  bool shares_clock(const Party& a, const Party& b) const {
    return a.trace == b.trace || (a.dated && b.dated && !a.gpu.empty() && a.gpu == b.gpu);
  }

  void align(std::uint32_t party, const Clock& clock) {
    for (std::uint32_t i = 0; i < parties_.size(); ++i) {
      if (aligned_[i] || !shares_clock(parties_[i], parties_[party])) continue;
      aligned_[i] = true;
      result_.clocks[i] = clock;
      for (const Lane& lane : parties_[i].lanes)
        queues_[lane.is_pair() ? 1 : 0].push_back({i, &lane});
    }
  }

  Pairs pairs_of(const Seat& known, const Seat& own) const {
    Pairs pairs;
    const std::size_t count = own.lane->exchanges.size();
    const std::vector<Int>& numbers = known.lane->numbers;
    for (std::size_t i = 0; i < count; i += count / kMostCompared + 1) {
      const Int place = numbers.empty()
                            ? own.number(i)
                            : std::ranges::lower_bound(numbers, own.number(i)) - numbers.begin();
      if (place < 0 || place >= std::ssize(known.lane->exchanges) ||
          known.number(place) != own.number(i))
        continue;
      const Clock& clock = result_.clocks[known.party];
      const Exchange& other = parties_[known.party].exchanges[known.lane->exchanges[place]];
      pairs.emplace_back(Exchange{clock(other.start), clock(other.end)},
                         parties_[own.party].exchanges[own.lane->exchanges[i]]);
    }
    return pairs;
  }

  bool ran_together(const Pairs& pairs, const Clock& clock) const {
    const Ns slack = calibration_.clock_slack;
    const auto count = std::ranges::count_if(pairs, [&](const auto& pair) {
      return clock(pair.second.start) < pair.first.end + slack &&
             pair.first.start < clock(pair.second.end) + slack;
    });
    return share(count, std::ssize(pairs)) >= std::min(1.0, calibration_.together_share);
  }

  // Recordings begin at different collectives. The shift at which the ends agree best counts, and
  // of those that agree as well, one at which the clocks are right.
  std::optional<Int> find_shift(const Seat& known, Seat own) const {
    const Int size = std::ssize(own.lane->exchanges);
    const Int known_size = std::ssize(known.lane->exchanges);
    const Clock& given = result_.clocks[own.party];
    const auto end_of = [&](const Seat& seat, std::uint32_t exchange) {
      return result_.clocks[seat.party](parties_[seat.party].exchanges[exchange].end);
    };
    const auto nearest = std::ranges::lower_bound(
        known.lane->exchanges, end_of(own, own.lane->exchanges[size / 2]), {},
        [&](std::uint32_t exchange) { return end_of(known, exchange); });
    const Int by_time = nearest - known.lane->exchanges.begin() - size / 2;
    std::vector<Int> shifts{0, known_size - size, by_time, by_time - 1};
    for (Int i = 1; i <= kMostShift; ++i) shifts.insert(shifts.end(), {i, -i});

    std::optional<Int> best;
    Ns least = 0;
    bool best_is_timely = false;
    for (const Int shift : shifts) {
      if (2 * (std::min(size + shift, known_size) - std::max<Int>(0, shift)) <=
          std::min(size, known_size))
        continue;
      own.shift = shift;
      const Pairs pairs = pairs_of(known, own);
      if (pairs.empty()) continue;
      const Clock clock = clock_from(pairs);
      const bool timely = ran_together(pairs, given);
      if (!timely &&
          (aligned_[own.party] || may_be_stage_[own.party] || !ran_together(pairs, clock)))
        continue;
      const Ns error = clock.error + calibration_.clock_slack;
      if (best && 2 * error >= least && !(timely && !best_is_timely && error <= 2 * least))
        continue;
      std::tie(best, least, best_is_timely) = std::tuple(shift, error, timely);
      if (timely && clock.error <= calibration_.clock_slack) break;
    }
    // A send can end long before its receive begins.
    return !best && own.lane->key.named && size == known_size ? 0 : best;
  }

  // False if it cannot be of the same series.
  bool take_seat(const Seat& known, Seat& own) {
    if (known.lane->numbers.empty() != own.lane->numbers.empty()) return false;
    if (own.lane->numbers.empty()) {
      const std::optional<Int> shift = find_shift(known, own);
      if (!shift) return false;
      own.shift = *shift;
    }
    if (aligned_[own.party]) return true;
    const Pairs pairs = pairs_of(known, own);
    if (pairs.empty()) return false;
    Clock clock = clock_from(pairs);
    // Clocks that agree as well as the ends can tell are left as they are.
    if (clock.drift == 0 && std::abs(clock.offset) <= clock.error) clock.offset = 0;
    clock.error += result_.clocks[known.party].error;
    align(own.party, clock);
    return true;
  }

  void gather_around(const Seat& known) {
    Unseated& others = unseated_.at(known.lane->key);
    if (std::erase_if(others.seats, [&](const Seat& one) { return one.lane == known.lane; }) == 0 ||
        ++others.groups > kMostGuessedGroups)
      return;
    std::vector<Seat> seated{known};
    for (Seat seat : std::exchange(others.seats, {}))
      (take_seat(known, seat) ? seated : others.seats).push_back(seat);
    if (known.lane->members > std::ssize(seated)) result_.partial = true;
    // Only an all-to-all of the whole job can be told from the sends of a pipeline.
    if (seated.size() <
        (known.lane->may_be_pairs() ? std::max<std::size_t>(2, parties_.size()) : 2))
      return;
    if (!known.lane->key.named) result_.by_order = true;
    add_meetings(seated);
  }

  void add_meetings(const std::vector<Seat>& seated) {
    tsl::robin_map<Int, std::uint32_t> places;
    std::vector<std::vector<std::uint32_t>> meetings;
    for (const Seat& seat : seated) {
      for (std::size_t i = 0; i < seat.lane->exchanges.size(); ++i) {
        const auto [place, is_new] = places.try_emplace(seat.number(i), meetings.size());
        if (is_new) meetings.emplace_back();
        meetings[place->second].push_back(result_.firsts[seat.party] + seat.lane->exchanges[i]);
      }
    }
    if (!seated[0].lane->is_pair()) {
      auto& fellows = result_.fellows.emplace_back();
      const auto size = [](const std::vector<std::uint32_t>& meeting) { return meeting.size(); };
      for (const std::uint32_t member : *std::ranges::max_element(meetings, {}, size)) {
        const std::size_t party = result_.party_of(member);
        fellows.emplace_back(party, member - result_.firsts[party]);
      }
    }
    for (const std::vector<std::uint32_t>& meeting : meetings) {
      if (meeting.size() < 2) continue;
      result_.members.items.insert(result_.members.items.end(), meeting.begin(), meeting.end());
      result_.members.ends.push_back(result_.members.items.size());
    }
  }

  void list_meetings() {
    Lists& meetings = result_.meetings;
    meetings.ends.resize(result_.firsts.back());
    for (const std::uint32_t member : result_.members.items) ++meetings.ends[member];
    std::exclusive_scan(meetings.ends.begin(), meetings.ends.end(), meetings.ends.begin(), 0U);
    meetings.items.resize(result_.members.items.size());
    for (std::uint32_t i = 0; i < result_.members.size(); ++i) {
      for (const std::uint32_t member : result_.members[i])
        meetings.items[meetings.ends[member]++] = i;
    }
  }

  void split_lengths() {
    std::vector<Ns> latest(result_.members.size(), std::numeric_limits<Ns>::min());
    const auto for_each = [&](auto visit) {
      for (std::uint32_t party = 0, id = 0; party < parties_.size(); ++party) {
        for (const Exchange& exchange : parties_[party].exchanges)
          visit(result_.clocks[party], exchange, result_.meetings[id++]);
      }
    };
    for_each([&](const Clock& clock, const Exchange& exchange, auto meetings) {
      for (const std::uint32_t one : meetings)
        latest[one] = std::max(latest[one], clock(exchange.start));
    });
    for_each([&](const Clock& clock, const Exchange& exchange, auto meetings) {
      Ns from = clock(exchange.start);
      for (const std::uint32_t one : meetings) from = std::max(from, latest[one]);
      const Ns length = exchange.end - exchange.start;
      const Ns transfer = clock(exchange.end) - from;
      const bool waits = !meetings.empty() && transfer > -calibration_.clock_slack - clock.error;
      result_.waits.push_back(waits);
      result_.transfers.push_back(waits ? std::clamp<Ns>(transfer, 0, length) : length);
    });
  }

  std::span<const Party> parties_;
  const Calibration& calibration_;
  std::vector<bool> aligned_;
  // The stages of a pipeline do alike things at different times, which would pass for a clock's
  // error.
  std::vector<bool> may_be_stage_;
  std::map<Lane::Key, Unseated> unseated_;
  std::array<std::deque<Seat>, 2> queues_;
  Matching result_;
};

}  // namespace

Matching match(std::span<const Party> parties, const Calibration& calibration) {
  return Matcher(parties, calibration).run();
}

}  // namespace streamcheck

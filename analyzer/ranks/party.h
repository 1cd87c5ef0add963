#pragma once

// All that joining a process with the other ranks needs of it: its communication kernels, and an
// outline of its program that says when each of those can start.

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzer/diagnose/diagnosis.h"

namespace streamcheck {

// One communication kernel. A party's are numbered in the order of their issue.
struct Exchange {
  Ns start = 0;  // since 1970, or on its file's own clock
  Ns end = 0;
};

// A party's share in one series of exchanges that others take part in too.
struct Lane {
  // Lanes with the same key may meet. `from` and `to` are those of a send and its receive.
  struct Key {
    bool named = false;  // if not, `group` is a guess from the kernel and its stream
    Int group = 0;
    Int from = -1;
    Int to = -1;
    auto operator<=>(const Key&) const = default;
  } key{};
  Int members = 0;  // 0 if the trace does not say
  std::vector<std::uint32_t> exchanges{};
  std::vector<Int> numbers{};  // theirs in the series; empty if the trace has none

  bool is_pair() const { return key.from >= 0; }
  // Its kernel serves sends, receives and all-to-alls alike, and nothing says which.
  bool may_be_pairs() const {
    return !key.named && key.group % std::ssize(spellings(CollectiveKind{})) == 0;
  }
};

// A replay of the party, boiled down. An exchange starts at the latest of a few times, each a fixed
// lag after the end of an earlier exchange or after the start of the window. Waits for SMs and
// engines are part of those lags.
struct Outline {
  static constexpr std::uint32_t kOrigin = std::numeric_limits<std::uint32_t>::max();
  struct Link {
    std::uint32_t from = kOrigin;
    float lag = 0;  // a large job has tens of millions
  };
  // What a fix does to a transfer.
  struct Resize {
    static constexpr float kRemoved = -1;
    std::uint32_t exchange = 0;
    float factor = 1;
    float added = 0;
  };
  std::vector<std::uint32_t> ends{};  // of each exchange's links
  std::vector<Link> links{};
  std::vector<Resize> resizes{};  // by exchange

  std::span<const Link> links_of(std::uint32_t exchange) const {
    return std::span(links).first(ends[exchange]).subspan(exchange > 0 ? ends[exchange - 1] : 0);
  }
};

struct Party {
  Int pid = 0;
  MaybeInt rank{};
  std::size_t trace = 0;     // which of the job's traces has it
  std::size_t analysis = 0;  // and which of its analyses
  std::string gpu{};         // its UUID, if the trace has one
  Ns origin = 0;             // the start of its window, on the exchanges' clock
  bool dated = false;        // that counts from 1970
  std::vector<Exchange> exchanges{};
  std::vector<CollectiveKind> kinds{};
  std::vector<Lane> lanes{};

  // The last exchange before its steady steps, or else the origin; and the last of each of those.
  // Empty if it has none there.
  std::vector<std::uint32_t> cuts{};
  double steps = 1;  // how many that makes: some may have no exchange
  Ns computing = 0;  // the length of its other kernels, for a step

  // These are empty unless it may be joined. The first is with the recorder's cost.
  Outline recorded{};
  Outline unchanged{};
  struct Fixed {
    std::size_t finding = 0;  // among those of its analysis
    Outline outline{};
  };
  std::vector<Fixed> fixed{};
  Outline all_fixed{};  // empty unless there are several
};

// The processes that are to be analyzed each by itself, and then joined: all that have work, if
// several communicate. Otherwise none.
std::vector<ProcessId> ranks_apart(const Trace& trace);

// Of a model with one process that communicates. It has no outlines yet.
std::optional<Party> find_party(const Model& model, const Window& window, const Loops& loops);
void add_outlines(const Model& model, const Diagnosis& diagnosis, Party& party);

// The work of its exchanges.
std::vector<WorkId> exchanged_work(const Program& program);

}  // namespace streamcheck

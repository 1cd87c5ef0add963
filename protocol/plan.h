#pragma once

// What `try` and `apply` ask of the preloaded library, and what it tells `try` in return. The plan
// travels as JSON in an environment variable, and the same text is the file of verified fixes.

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trace/cuda/kinds.h"
#include "trace/sites/anchor.h"

namespace streamcheck {

inline constexpr const char* kPlanVariable = "STREAMCHECK_PLAN";

// What is done to a call. The spellings are in users' files, so they never change.
enum class Action : std::uint8_t {
  kUnknown,
  kReuse,         // a freed block is kept, and given out again once the work before that has ended
  kOwnStream,     // it leaves the default stream for one that holds no other back
  kThreadStream,  // it leaves the default stream for its thread's own
  kSkip,
  kNarrow,  // a device sync waits only for the stream that its thread last used
  kPin,
  kStage,  // an upload's bytes go through a pinned buffer
  kAsync,
  kRaisePriority,
};
constexpr auto spellings(Action /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "reuse", "own-stream", "thread-stream", "skip",
                                          "narrow", "pin", "stage", "async", "raise-priority"});
}

// Registering takes a tenth of a millisecond at least, which a smaller copy does not earn back.
inline constexpr Int kLeastPinnedBytes = Int{64} << 10;

struct Rule {
  Action action{};
  CallKind call{};
  Anchor anchor{};
  std::string place{};  // for the file's reader

  auto operator<=>(const Rule&) const = default;
};

// What the library does besides changing calls.
enum class Duty : std::uint8_t {
  kNone,
  kSurvey,  // note when each issue returned: a launch, a copy or a memset
  kHash,    // hash what each download delivered
  kWatch,   // see whether the host uses a buffer that a copy may not be done with
};
constexpr auto spellings(Duty /*tag*/) {
  return std::to_array<std::string_view>({"none", "survey", "hash", "watch"});
}

// A point at which the GPU is drained and the clock is read: before or after the issue of that
// number, counted from 0. Fixes add and drop none, so it is the same point in every run.
constexpr Int mark_before(Int issue) { return 2 * issue; }
constexpr Int mark_after(Int issue) { return 2 * issue + 1; }

struct Plan {
  std::string program{};  // the path of what the command started
  std::vector<std::string> command{};
  std::map<std::string, std::string> files{};  // the digests of its code, and of the anchors' files
  std::map<std::string, std::string> settings{};
  std::vector<Rule> rules{};

  // Only for `try`'s own runs.
  std::string folder{};  // each process that issues work leaves a Tally there
  Duty duty{};
  std::vector<Int> marks{};  // none, or where the timed part begins and ends
};

std::string plan_text(const Plan& plan);
// Throws if it is not a plan, or asks for what this version cannot do.
Plan parse_plan(std::string_view text);

// "SIZE:HASH". Empty if the file cannot be read.
std::string digest_of(const std::filesystem::path& file);
bool has_digest(const std::filesystem::path& file, const std::string& digest);

// The head of a shared, sparse file, so that it survives however the process ends. Its entries
// follow it: times since 1970 for kSurvey, and hashes for kHash.
struct Tally {
  static constexpr Int kMostEntries = Int{1} << 27;
  static constexpr std::string_view kExtension = ".tally";

  Int issues = 0;
  Int changed_calls = 0;
  Int early_uses = 0;
  Int unwatched = 0;  // how often a page lost its protection too early
  Int entries = 0;
  std::array<Ns, 2> marks{};  // 0 if it was not reached
};

}  // namespace streamcheck

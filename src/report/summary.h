#pragma once

// What a job's report keeps of each trace, and the file in which `summarize` passes that on.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/job/ending.h"
#include "analyzer/job/job.h"
#include "analyzer/ranks/party.h"
#include "base/error.h"

namespace streamcheck {

struct Digest {
  std::optional<Error> unreadable{};
  std::optional<Error> unusable{};  // it has no work to analyze
  Footprint footprint{};
  Membership membership{};
  Ending ending{};
  std::vector<std::string> warnings{};
  std::vector<Doubt> doubts{};  // those that the report on a job must have from every trace
  bool serialized = false;
  // One, or one for each rank, with the slowest first.
  std::vector<TraceFindings> analyses{};
  std::vector<Party> parties{};
};

// What a report says of a trace's operations, for when those are gone.
struct Overview {
  std::string title{};
  std::vector<std::string> lines{};  // that follow it
  std::string json{};                // an object with those keys of the JSON report
};

// A digest, and the rest of what a report needs if it is about this trace.
struct Summary {
  Digest digest{};
  Overview overview{};
  Window window{};
  Evidence::BetweenCalls between_calls{};
  Diagnosis diagnosis{};  // of the digest's first analysis, which has its findings
};

bool is_summary(const std::filesystem::path& path);
std::string summary_bytes(const Summary& summary);
// Throws if it is damaged, or of another version.
Summary read_summary(const std::filesystem::path& path);

}  // namespace streamcheck

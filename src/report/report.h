#pragma once

#include <optional>
#include <string>

#include "analyzer/diagnosis.h"
#include "analyzer/overlap.h"
#include "analyzer/window.h"
#include "trace/trace.h"

namespace streamcheck {

// What there is to say about one trace file.
struct Report {
  std::string file{};
  Trace trace{};
  WindowRequest request{};
  Window window{};
  Overlap overlap{};
  std::optional<Diagnosis> diagnosis{};  // with --why-serialized

  std::vector<std::string> warnings() const {
    std::vector<std::string> all = trace.warnings;
    if (diagnosis) all.insert(all.end(), diagnosis->warnings.begin(), diagnosis->warnings.end());
    return all;
  }
};

}  // namespace streamcheck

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

  // Set where warm-up is so much of the window that the report should speak of the steady state.
  const SteadyState* steady_focus() const {
    if (!diagnosis || !diagnosis->steps) return nullptr;
    constexpr Ns kNoticeable = 4;  // a quarter
    return (window.length() - diagnosis->steps->length()) * kNoticeable > window.length()
               ? &*diagnosis->steps
               : nullptr;
  }

  // How many times the range repeats, or the step that the program was found to repeat.
  Int step_count() const {
    if (diagnosis && diagnosis->steps)
      return diagnosis->steps->steps + diagnosis->steps->other_steps;
    return std::ssize(window.steps);
  }

  std::vector<std::string> warnings() const {
    std::vector<std::string> all = trace.warnings;
    if (diagnosis) all.insert(all.end(), diagnosis->warnings.begin(), diagnosis->warnings.end());
    return all;
  }
};

}  // namespace streamcheck

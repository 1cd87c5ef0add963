#pragma once

// The analysis of one trace. The command and every test go through this.

#include <functional>
#include <memory>
#include <optional>

#include "analyzer/diagnose/diagnosis.h"
#include "analyzer/ranks/party.h"
#include "analyzer/window/overlap.h"

namespace streamcheck {

// How far the analysis goes. Each includes those before it.
enum class Depth : std::uint8_t { kOverlap, kModel, kDiagnosis };

struct AnalysisRequest {
  WindowRequest window{};
  Depth depth = Depth::kDiagnosis;
  bool exact = false;     // never price on a sample
  bool may_fold = false;  // a very long file need be read only in stretches
  bool in_job = false;    // other traces may have the ranks that it talks to
  Calibration calibration{};
};

// It refers to the trace, which must outlive it.
struct Analysis {
  Window window{};
  Overlap overlap{};
  std::unique_ptr<const Model> model{};
  std::optional<Diagnosis> diagnosis{};
  std::optional<Party> party{};  // with a diagnosis, if it communicates
};

// Throws if the window has no GPU work, or if a model is asked for and the trace has no calls.
// `on_depth` is told as each depth is begun.
Analysis analyze(
    const Trace& trace, const AnalysisRequest& request,
    const std::function<void(Depth)>& on_depth = [](Depth) {});

}  // namespace streamcheck

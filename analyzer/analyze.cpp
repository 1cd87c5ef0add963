#include "analyzer/analyze.h"

#include <future>

#include "analyzer/diagnose/candidates.h"
#include "analyzer/loops/loops.h"
#include "analyzer/model/model.h"
#include "analyzer/program/program.h"

namespace streamcheck {

Analysis analyze(const Trace& trace, const AnalysisRequest& request,
                 const std::function<void(Depth)>& on_depth) {
  // Which part of the run is this about, and what overlapped in it?
  on_depth(Depth::kOverlap);
  Analysis result{.window = choose_window(trace, request.window, request.calibration)};
  const Window& window = result.window;
  auto overlap = std::async(std::launch::async, [&] { return measure_overlap(trace, window); });

  // In what order were its calls and work issued, and what did each wait for?
  if (request.depth >= Depth::kModel) {
    on_depth(Depth::kModel);
    Program program = lay_out(trace, window, request.calibration);
    result.model = std::make_unique<Model>(build_model(std::move(program), window));
  }
  result.overlap = overlap.get();
  const Overlap as_read{.devices = result.overlap.devices};
  if (window.folded) unfold(trace, window, result.overlap);
  if (request.depth < Depth::kDiagnosis) return result;
  on_depth(Depth::kDiagnosis);
  const Model& model = *result.model;
  auto waits = std::async(std::launch::async, [&] { return Blame(model).totals(); });

  // What are its phases, and which of them are loops?
  const Loops loops = find_loops(model, window);

  // Which calls does each cause suspect, and how would its fix edit them?
  const std::vector<SharedCandidate> candidates = find_candidates(model, loops);

  // What does each fix gain when the edited program is replayed, and what is the limit after all?
  Diagnosis diagnosis = price_fixes(model, loops, candidates, request.exact);

  // What do the ranks that it talks to need to know of it?
  result.party = find_party(model, window, loops);
  if (result.party && (request.in_job || trace.devices.size() > 1))
    add_outlines(model, diagnosis, *result.party);

  // Who owns each wait, and how far can the answer be trusted?
  const Blame::Totals totals = waits.get();
  add_blame(model, totals, diagnosis);
  add_doubts(model, as_read, totals, diagnosis);
  if (window.folded) unfold(model, diagnosis);
  result.diagnosis = std::move(diagnosis);
  return result;
}

}  // namespace streamcheck

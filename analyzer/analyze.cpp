#include "analyzer/analyze.h"

#include <future>

#include "analyzer/diagnose/candidates.h"
#include "analyzer/loops/loops.h"
#include "analyzer/model/model.h"
#include "analyzer/program/program.h"
#include "analyzer/ranks/matching.h"

namespace streamcheck {

Analysis analyze(const Trace& trace, const AnalysisRequest& request,
                 const std::function<void(Depth)>& on_depth) {
  // Which part of the run is this about, and what overlapped in it?
  on_depth(Depth::kOverlap);
  Analysis result{.window = choose_window(trace, request.window, request.calibration)};
  const Window& window = result.window;
  auto overlap = std::async(std::launch::async, [&] { return measure_overlap(trace, window); });

  // In what order were its calls and work issued, and what did each wait for?
  std::unique_ptr<Model> built;
  if (request.depth >= Depth::kModel) {
    on_depth(Depth::kModel);
    Program program = lay_out(trace, window, request.calibration);
    built = std::make_unique<Model>(build_model(std::move(program), window));
  }
  result.overlap = overlap.get();
  Model* const model_if_any = built.get();
  result.model = std::move(built);
  if (request.depth < Depth::kDiagnosis) return result;
  on_depth(Depth::kDiagnosis);
  Model& model = *model_if_any;
  auto waits = std::async(std::launch::async, [&] { return Blame(model).totals(); });

  // What are its phases, and which of them are loops?
  const Loops loops = find_loops(model, window);

  // Which processes communicate? Their waits for each other must not hide what makes one late.
  result.parties = find_parties(model, window);
  add_cuts(model, loops, result.parties);
  auto recorded = leave_out_waiting(model, result.parties);

  // Which calls does each cause suspect, and how would its fix edit them?
  const std::vector<SharedCandidate> candidates = find_candidates(model, loops);

  // What does each fix gain when the edited program is replayed, and what is the limit after all?
  Diagnosis diagnosis = price_fixes(model, loops, candidates, request.exact);

  // What do the other ranks need to know of this trace?
  if (recorded) {
    std::swap(model.alone, *recorded);
    diagnosis.replay = replay(model, Edits(model.program.calls.size()), {}).length;
  }
  if (recorded || (request.in_job && !result.parties.empty()))
    add_outlines(model, recorded ? (*recorded)[0] : model.alone[0], diagnosis, result.parties);

  // Who owns each wait, and how far can the answer be trusted?
  const Blame::Totals totals = waits.get();
  add_blame(model, totals, diagnosis);
  add_doubts(model, result.overlap, totals, diagnosis);
  result.diagnosis = std::move(diagnosis);
  return result;
}

}  // namespace streamcheck

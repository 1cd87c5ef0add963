#include "analyzer/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "analyzer/graph/blame.h"
#include "analyzer/ranking.h"
#include "analyzer/statistics.h"
#include "analyzer/wording.h"

namespace streamcheck {
namespace {

// Past this, the reader is told that the replay is off.
constexpr double kRoughReplay = 0.05;

// A sample cannot see gains that span its blocks. It is used only if what it misses of the gain of
// all fixes is too small to be listed, or is no more of that gain than a rough replay is off by.
bool is_faithful(Ns sampled_gain, Ns whole_gain, Ns length) {
  const Ns error = std::abs(sampled_gain - whole_gain);
  return share(error, length) <= kWorthListing ||
         (whole_gain > 0 && share(error, whole_gain) <= kRoughReplay);
}

void add_caveats(const Model& model, Diagnosis& result) {
  for (const Cause* cause : all_causes()) {
    const std::string_view lack = cause->lacks != nullptr ? cause->lacks(model) : "";
    if (!lack.empty()) result.not_checked.push_back({cause->name, lack});
  }
  const Ns length = model.program.length;
  if (share(std::abs(result.replay - length), length) > kRoughReplay) {
    result.warnings.push_back(fmt::format(
        "the gains are rough: replayed unchanged, this run takes {} where it really took {}",
        duration_text(result.replay), duration_text(length)));
  }
  const auto uncalled = std::ranges::count_if(
      model.program.work, [&](const Work& one) { return !model.trace().ops[one.op].call; });
  if (uncalled > 0) {
    result.warnings.push_back(
        fmt::format("{} no record of the call that issued them, so their waits are inferred",
                    count_text(uncalled, "operation has", "operations have")));
  }
}

Replay replay_whole(const Model& model, const Diagnosis& diagnosis, const Fixes& fixes) {
  const Program& program = model.program;
  return replay(
      model, edits_of(fixes, StepId(0), program.steps.size()),
      {.use_from = diagnosis.steps ? program.steps[diagnosis.steps->first].first_work : WorkId()});
}

// Nothing if the sample turns out not to stand for it.
std::optional<Diagnosis> price_on_sample(const Model& model,
                                         const std::vector<SharedCandidate>& candidates,
                                         const Diagnosis& start, std::future<Ns> unedited_length) {
  Fixes all;
  for (const SharedCandidate& candidate : candidates) all.push_back(candidate.get());

  auto whole = std::async(std::launch::async, [&] {
    unedited_length.wait();  // so that only one whole replay is in memory
    return replay_whole(model, start, all);
  });
  const std::vector<SampleBlock> sample = choose_sample(model, all);
  Pricer pricer(model, sample);
  Diagnosis result = rank(model, pricer, candidates, start);
  const Ns sampled_gain = pricer.saving(all, {}, Estimate::kLow);
  const Replay fixed = whole.get();
  result.replay = unedited_length.get();
  if (!is_faithful(sampled_gain, result.replay - fixed.length, model.program.length))
    return std::nullopt;

  result.limits = find_limits(model, fixed);
  Int priced_steps = 0;
  for (const SampleBlock& block : sample) priced_steps += std::ssize(block.model.program.steps);
  result.priced_share = share(priced_steps, std::ssize(model.program.steps));
  return result;
}

Diagnosis price_whole(const Model& model, const std::vector<SharedCandidate>& candidates,
                      const Diagnosis& start) {
  Pricer pricer(model);
  Diagnosis result = rank(model, pricer, candidates, start);
  result.replay = pricer.length({}, Estimate::kLow);
  Fixes kept;
  for (const Finding& finding : result.findings) kept.push_back(finding.fix.get());
  result.limits = find_limits(model, replay_whole(model, result, kept));
  return result;
}

}  // namespace

Diagnosis diagnose(const Model& model, const DiagnosisOptions& options) {
  const bool sampling = !options.exact && is_worth_sampling(model.program);
  std::future<Ns> unedited_length;
  if (sampling)
    unedited_length =
        std::async(std::launch::async, [&] { return replay_whole(model, {}, {}).length; });
  auto blame = std::async(std::launch::async, [&] { return Blame(model).totals(); });
  Diagnosis start{.steps = options.find_steps ? find_steady_state(model) : std::nullopt};
  start.steady = start.steps || repeats_itself(model);
  std::vector<SharedCandidate> candidates;
  for (Candidate& candidate : find_candidates(model, start.warm_up_end()))
    candidates.push_back(std::make_shared<Candidate>(std::move(candidate)));
  const Blame::Totals totals = blame.get();
  start.waits = totals.by_reason;
  start.unexplained = totals.unexplained;

  std::optional<Diagnosis> sampled =
      sampling ? price_on_sample(model, candidates, start, std::move(unedited_length))
               : std::nullopt;
  Diagnosis result = sampled ? std::move(*sampled) : price_whole(model, candidates, start);
  add_caveats(model, result);
  return result;
}

}  // namespace streamcheck

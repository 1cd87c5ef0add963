#include "src/trial/interventions.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analyzer/causes/patterns.h"
#include "base/text.h"
#include "src/report/words/words.h"
#include "trace/cuda/cuda_api.h"

namespace streamcheck {
namespace {

// Under this, runs cannot tell a gain from their noise.
constexpr double kLeastSpeedup = 1.01;
// What one core copies, in bytes a nanosecond.
constexpr double kStagingRate = 10;

bool is_sync_or_query(CallKind kind) { return is_sync(kind) || is_query(kind); }

// What the library can do about one suspect.
struct Choice {
  const Program& program;
  const HostCall& call;
  const Edit& edit;
  bool needed = false;  // the finding's order

  bool has(Change change) const { return streamcheck::has(edit.changes, change); }
  const Operation* copy() const {
    const Operation* op = program.sole_op(call);
    return op != nullptr && op->kind == OpKind::kCopy ? op : nullptr;
  }
};

Action reuse(const Choice& choice) {
  constexpr std::array kKinds{CallKind::kAlloc, CallKind::kFree, CallKind::kPin, CallKind::kUnpin};
  return std::ranges::count(kKinds, choice.call.kind) > 0 ? Action::kReuse : Action::kUnknown;
}

Action leave_default_stream(const Choice& choice) {
  return choice.has(Change::kOwnStream) ? Action::kThreadStream : Action::kOwnStream;
}

Action skip_or_narrow(const Choice& choice) {
  if (!is_sync_or_query(choice.call.kind)) return Action::kUnknown;
  if (!choice.has(Change::kWaitsForOneCall)) return Action::kSkip;
  return choice.call.kind == CallKind::kDeviceSync ? Action::kNarrow : Action::kUnknown;
}

Action pin_or_stage(const Choice& choice) {
  if (is_sync(choice.call.kind)) return Action::kSkip;
  const Operation* copy = choice.copy();
  if (copy == nullptr || copy->bytes < kLeastPinnedBytes) return Action::kUnknown;
  // Staging takes the bytes when the driver would have, whatever the host does next. Where the
  // order is known to be needed, what a user can force is the change that breaks it.
  const bool stages = choice.call.kind == CallKind::kCopyAsync && !choice.needed &&
                      copy->direction == Direction::kUpload &&
                      !is_strided(*choice.program.trace, *copy);
  return stages ? Action::kStage : Action::kPin;
}

Action make_async(const Choice& choice) {
  const Operation* copy = choice.copy();
  const bool can =
      copy != nullptr && choice.has(Change::kAsync) &&
      (copy->direction == Direction::kDownload ||
       (copy->direction == Direction::kUpload && !is_strided(*choice.program.trace, *copy)));
  return can ? Action::kAsync : Action::kUnknown;
}

Action raise_priority(const Choice& /*choice*/) { return Action::kRaisePriority; }

struct Way {
  std::string_view cause;
  Action (*choose)(const Choice&);
};
constexpr std::array kWays{
    Way{"alloc-in-loop", reuse},           Way{"blocking-copy", make_async},
    Way{"host-sync", skip_or_narrow},      Way{"null-stream", leave_default_stream},
    Way{"pageable-memory", pin_or_stage},  Way{"pinning-in-loop", reuse},
    Way{"stream-priority", raise_priority}};

static_assert(std::ranges::equal(kWays, kIntervenedCauses, {}, &Way::cause));

// Reuse gives overlapping work a block each by itself, so that order stays.
const Conflict* binding_conflict(const Assessment& assessment) {
  const auto found = std::ranges::find_if(
      assessment.conflicts, [](const Conflict& one) { return one.guard != Guard::kOwnBuffers; });
  return found != assessment.conflicts.end() ? &*found : nullptr;
}

class Planner {
 public:
  explicit Planner(const Report& report)
      : report_(report), model_(*report.model), program_(model_.program) {}

  // A cause whose safe fix gains nothing has no finding, but the user may still want to see.
  std::optional<Finding> unlisted(std::string_view cause) {
    SharedCandidate chosen;
    for (const SharedCandidate& candidate : candidates()) {
      if (candidate->cause->name == cause && (!chosen || chosen->paid_once)) chosen = candidate;
    }
    if (!chosen) return std::nullopt;
    Finding finding = describe(model_, report_.diagnosis->loops, *chosen, {chosen.get()});
    finding.fix = chosen;
    return finding;
  }

  Intervention plan(const Finding& finding, bool forced) {
    Intervention made{.finding = finding};
    if (finding.fix && finding.elsewhere.empty()) made.setting = setting_for(finding.cause);
    if (made.setting != nullptr) return made;
    const Conflict* conflict = finding.assessment ? binding_conflict(*finding.assessment) : nullptr;
    const auto* way = std::ranges::find(kWays, finding.cause, &Way::cause);
    made.obstacle = way == kWays.end() || !finding.fix || !finding.elsewhere.empty()
                        ? "its fix needs new code"
                        : add_rules(*way, conflict != nullptr, made);
    if (made.obstacle.empty()) made.obstacle = replace_edits(made);
    if (!made.obstacle.empty()) return made;

    const std::string needed = conflict != nullptr
                                   ? "the order is needed. " + conflict_text(*conflict)
                                   : needed_order(report_, {&made});
    made.unsafe = forced && !needed.empty();
    if (forced) return made;
    made.obstacle = needed;
    if (needed.empty() && predicted_speedup(report_, {&made}, /*untraced=*/true) < kLeastSpeedup)
      made.obstacle =
          "what can be changed from outside would gain nothing; the rest needs new code";
    return made;
  }

 private:
  const std::vector<SharedCandidate>& candidates() {
    if (!candidates_) candidates_ = find_candidates(model_, report_.diagnosis->loops);
    return *candidates_;
  }

  const Anchor* anchor_of(const HostCall& call) const {
    const auto found = model_.trace().anchors.find(program_.label(call).stack);
    return found != model_.trace().anchors.end() ? &found->second : nullptr;
  }

  // Returns the obstacle, if there is one.
  std::string add_rules(const Way& way, bool needed, Intervention& made) {
    const Candidate& fix = *made.finding.fix;
    if (way.choose == reuse && fix.paid_once)
      return "it is paid once, so there is nothing to reuse";
    std::map<std::tuple<Action, CallKind, Anchor>, LabelId> rules;
    std::set<CallKind> kinds;
    bool out_of_reach = false;
    const auto add = [&](const Suspect& suspect) {
      const HostCall& call = program_.calls[suspect.call];
      const Action action = way.choose({program_, call, suspect.edit, needed});
      // A stream keeps the priority that its first urgent kernel gave it.
      if (action == Action::kUnknown || (action == Action::kRaisePriority && suspect.part_of))
        return;
      const Anchor* anchor = anchor_of(call);
      if (anchor != nullptr) rules.try_emplace({action, call.kind, *anchor}, call.label);
      out_of_reach = out_of_reach || anchor == nullptr;
    };
    for (const Suspect& suspect : fix.suspects) {
      add(suspect);
      kinds.insert(program_.calls[suspect.call].kind);
    }
    // An allocation and its free can be findings of their own, but neither can change alone.
    if (way.choose == reuse && kinds.size() == 1) {
      for (const SharedCandidate& other : candidates()) {
        if (other->cause != fix.cause || other->paid_once) continue;
        for (const Suspect& suspect : other->suspects) {
          if (!kinds.contains(program_.calls[suspect.call].kind)) add(suspect);
        }
      }
    }
    for (const auto& [key, label] : rules) {
      const auto& [action, kind, anchor] = key;
      made.rules.push_back(
          {action, kind, anchor, site_text(model_.trace().sites[program_.labels[label].site])});
    }
    if (!rules.empty()) return {};
    return out_of_reach ? "its calls do not pass through a function that can be replaced, or not "
                          "from a line of the program's"
                        : "its fix needs new code";
  }

  // Returns the obstacle, if there is one.
  std::string replace_edits(Intervention& made) const {
    std::map<std::pair<CallKind, Anchor>, Action> actions;
    for (const Rule& rule : made.rules) actions[{rule.call, rule.anchor}] = rule.action;
    const Candidate& listed = *made.finding.fix;
    Candidate real{listed.cause, {}, listed.paid_once, listed.phase};
    Table<ThreadId, HostCallId> last_issue(model_.trace().threads.size());
    for (const HostCallId id : program_.calls.ids()) {
      const HostCall& call = program_.calls[id];
      if (!call.thread) continue;
      const HostCallId last = last_issue[call.thread];
      if (call.work_count > 0) last_issue[call.thread] = id;
      const auto suspect = std::ranges::lower_bound(listed.suspects, id, {}, &Suspect::call);
      const Edit own =
          suspect != listed.suspects.end() && suspect->call == id ? suspect->edit : Edit();
      if (has(own.changes, Change::kHighPriority)) real.suspects.push_back({id, own});
      const Anchor* anchor = anchor_of(call);
      const auto action = anchor != nullptr ? actions.find({call.kind, *anchor}) : actions.end();
      if (action == actions.end()) continue;
      const std::optional<Edit> edit = edit_for(action->second, id, own, last);
      if (!edit) return "the work that reads the upload is launched by a way that cannot be seen";
      if (edit->changes != Change::kNone) real.suspects.push_back({id, *edit});
    }
    made.finding.fix = std::make_shared<const Candidate>(std::move(real));
    return {};
  }

  std::optional<Edit> edit_for(Action action, HostCallId id, const Edit& own,
                               HostCallId last_issue) const {
    const HostCall& call = program_.calls[id];
    const Operation* op = program_.sole_op(call);
    const bool pins =
        op != nullptr && op->host_memory == MemoryKind::kPageable && op->bytes >= kLeastPinnedBytes;
    switch (action) {
      case Action::kReuse:
      case Action::kSkip: return Change::kRemoved;
      case Action::kOwnStream: return Change::kNoBarrier;
      case Action::kThreadStream: return Change::kOwnStream;
      case Action::kNarrow: return last_issue ? Edit::wait_only_for(last_issue) : Edit();
      case Action::kPin:
        if (!pins) return Edit();
        return has(own.changes, Change::kPinned) ? own : Edit(Change::kPinned);
      case Action::kStage:
        return pins ? Edit::costs_more(scaled(op->bytes, 1 / kStagingRate), Change::kPinned)
                    : Edit();
      case Action::kAsync: break;
      case Action::kRaisePriority:
      case Action::kUnknown: return Edit();
    }
    if (op == nullptr || op->direction != Direction::kUpload)
      return op != nullptr && op->direction == Direction::kDownload ? Change::kAsync : Edit();
    // It goes to the stream of its thread's next work, unless a wait or a marker comes first.
    for (HostCallId at(id.value + std::size_t{1}); at.value < program_.calls.size(); ++at.value) {
      const HostCall& next = program_.calls[at];
      if (next.thread != call.thread || !next.label) continue;
      if (next.work_count == 0 && (next.wait != Wait::kNothing || is_marker(next.kind))) break;
      if (next.work_count == 0) continue;
      if (anchor_of(next) == nullptr) return std::nullopt;
      if (next.kind != CallKind::kCopy) return Edit::on_stream_of(at, Change::kAsync);
      if (program_.op(next.first_work).direction != Direction::kUpload) break;
      if (at.value - id.value > kMostUploadsInARow) break;
    }
    return Edit();
  }

  static constexpr std::uint32_t kMostUploadsInARow = 256;  // keeps the search linear

  const Report& report_;
  const Model& model_;
  const Program& program_;
  std::optional<std::vector<SharedCandidate>> candidates_;
};

std::vector<const Finding*> findings_of(const Interventions& set) {
  std::vector<const Finding*> findings;
  for (const Intervention* one : set) findings.push_back(&one->finding);
  return findings;
}

}  // namespace

std::vector<Intervention> plan_interventions(const Report& report,
                                             const std::vector<std::string>& forced,
                                             std::size_t most_tried) {
  Planner planner(report);
  std::vector<Finding> findings = report.diagnosis->findings;
  for (const std::string& cause : forced) {
    const auto listed = [&](const Finding& one) { return one.cause == cause && !one.is_set_up; };
    if (std::ranges::any_of(findings, listed)) continue;
    std::optional<Finding> unlisted = planner.unlisted(cause);
    if (!unlisted) throw Error("the program has no call to which --force " + cause + " applies");
    findings.push_back(std::move(*unlisted));
  }
  std::vector<Intervention> all;
  std::size_t tried = 0;
  for (const Finding& finding : findings) {
    if (finding.is_set_up && setting_for(finding.cause) == nullptr) continue;
    Intervention made = planner.plan(finding, std::ranges::count(forced, finding.cause) > 0);
    const auto same = std::ranges::find_if(all, [&](const Intervention& other) {
      return other.obstacle.empty() && other.rules == made.rules && other.setting == made.setting;
    });
    if (made.obstacle.empty() && same != all.end()) {
      made.obstacle = fmt::format("it is the same change as {}", same - all.begin() + 1);
    } else if (made.obstacle.empty() && ++tried > most_tried) {
      made.obstacle = fmt::format("only the first {} are tried at a time", most_tried);
    }
    all.push_back(std::move(made));
  }
  return all;
}

PhaseId scope_of(const Report& report, const Interventions& set) {
  const Loops& loops = report.diagnosis->loops;
  // From the first steady step to the last there must be a whole one.
  const bool has_steps = loops.main && loops.main_loop()->steady_count() > 1;
  const auto recurs = [&](const Intervention* one) {
    return one->setting == nullptr && one->finding.phase == loops.main;
  };
  return has_steps && std::ranges::any_of(set, recurs) ? loops.main : PhaseId();
}

double predicted_speedup(const Report& report, const Interventions& set, bool untraced) {
  const Forecast forecast = joint_forecast(*report.model, *report.diagnosis, findings_of(set),
                                           scope_of(report, set), untraced);
  return forecast.speedup(forecast.gain.low);
}

std::string needed_order(const Report& report, const Interventions& set) {
  const Model& model = *report.model;
  if (!hinders_race_check(model).empty()) return {};
  const std::size_t calls = model.program.calls.size();
  std::vector<Fixing> ways{{Edits(calls), Edits(calls)}};
  for (const Intervention* one : set) {
    const bool stages = std::ranges::count(one->rules, Action::kStage, &Rule::action) > 0;
    for (const Suspect& suspect : one->finding.fix->suspects) {
      // A staged upload is as fast as a pinned one, and as safe as a pageable one.
      if (one->setting == nullptr && !(stages && has(suspect.edit.changes, Change::kCostsMore)))
        ways[0].after.add(suspect.call, suspect.edit);
    }
  }
  const Assessment assessment = assess(model, ways);
  const Conflict* conflict = binding_conflict(assessment);
  return conflict != nullptr ? "from outside, every call at the line changes, and an order would "
                               "go that is needed. " +
                                   conflict_text(*conflict)
                             : "";
}

std::string change_text(const Intervention& intervention) {
  if (intervention.setting != nullptr)
    return fmt::format("set {}={}", intervention.setting->variable, intervention.setting->value);
  constexpr auto kTexts = std::to_array<std::string_view>(
      {"", "kept freed blocks, and reused each once the work before its free had ended",
       "moved it off the default stream", "gave each thread a default stream of its own",
       "skipped the sync", "waited only for the thread's own stream", "pinned the buffer",
       "uploaded through pinned buffers", "made the copy asynchronous, on the stream of its data",
       "gave the stream the highest priority"});
  static_assert(kTexts.size() == spellings(Action{}).size());
  std::set<std::string_view> texts;
  for (const Rule& rule : intervention.rules)
    texts.insert(kTexts[static_cast<std::size_t>(rule.action)]);
  return fmt::format("{}", fmt::join(texts, ", and "));
}

}  // namespace streamcheck

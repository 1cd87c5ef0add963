#include "base/text.h"
#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/trial/trial.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

void reject_unknown_causes(const std::vector<std::string>& forced) {
  const auto& known = kIntervenedCauses;
  for (const std::string& cause : forced) {
    if (std::ranges::count(known, cause) == 0)
      throw Error("--force: no fix of '" + cause + "' can be made from outside",
                  suggest(cause, {known.begin(), known.end()}));
  }
}

// Before the runs, which may take hours.
void reject_bad_place(const fs::path& file) {
  if (!claim_file(file)) throw Error(file.string() + " exists", "choose another name with --save");
  fs::remove(file);
}

}  // namespace

int try_command(const TryOptions& options) {
  if (options.command.empty())
    throw Error("try needs a command", "for example: streamcheck try -- ./myapp");
  reject_unknown_causes(options.forced);
  if (!options.save.empty()) reject_bad_place(options.save);

  Trial trial = run_trial(options);
  std::optional<Error> unsaved;
  if (const Variant* best = trial.best();
      best != nullptr && best->verdict.results == Results::kSame) {
    try {
      const std::string file = options.save.empty()
                                   ? expand_output_pattern("streamcheck-fixes-%n.json").string()
                                   : options.save;
      write_result(plan_text(trial.plan_of(best->parts)), file);
      trial.saved_as = file;
    } catch (const Error& error) {
      unsaved = error;
    }
  }
  write_result(options.format == "json" ? trial_json(trial)
                                        : trial_text(trial, Terminal::detect(true)));
  if (unsaved) throw Error(*unsaved);
  if (!trial.anomaly.empty()) throw Error(trial.anomaly);
  return 0;
}

}  // namespace streamcheck

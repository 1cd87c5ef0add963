#include "base/error.h"
#include "src/attach/attachment.h"
#include "src/commands/commands.h"
#include "src/launch/recording.h"

namespace streamcheck {

int attach_command(const AttachOptions& options) {
  Attachment attachment(Target{options.pid}, options.armed_only);
  const auto end_as_user = [&](Recording* made) { attachment.as_user([&] { delete made; }); };
  const std::unique_ptr<Recording, decltype(end_as_user)> recording(
      attachment.as_user([&] { return new Recording(options.output, options.force); }),
      end_as_user);
  attachment.load_recorders();
  attachment.record(recording->part_pattern(), options.duration);
  const Recorded recorded = attachment.as_user([&] { return recording->gather(); });
  if (!recorded.started)
    throw Error("nothing was recorded", recorded.problems.empty() ? "" : recorded.problems.front());
  summarize(recorded, recording->output());
  return 0;
}

}  // namespace streamcheck

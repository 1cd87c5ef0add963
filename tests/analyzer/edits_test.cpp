#include "tests/scenario.h"

namespace streamcheck {
namespace {

// A short and a long kernel on two streams, a device sync, and two more launches on a third.
constexpr HostCallId kShortLaunch(0);
constexpr HostCallId kSync(2);

Ns length_with(const Edit& edit) {
  Scenario run;
  const Int third = run.stream();
  run.kernel(run.stream(), {.issued = 0us, .start = 5us, .length = 2ms});
  run.kernel(run.stream(), {.issued = 5us, .start = 10us, .length = 10ms});
  run.call(CallKind::kDeviceSync, {.at = 10us, .until = 10012us});
  run.kernel(third, {.issued = 10015us, .start = 10020us, .length = 9ms});
  run.kernel(third, {.issued = 10020us, .start = 19022us, .length = 3ms});
  const Trace trace = run.trace();
  const Model model = model_of(trace);
  Edits edits(model.program.calls.size());
  edits.add(kSync, edit);
  return replay(model, edits, {}).length;
}

TEST(Edits, ASyncThatStaysHoldsAllLaterWork) { EXPECT_THAT(length_with({}), IsAbout(22ms)); }

TEST(Edits, ASyncThatIsRemovedHoldsNone) {
  EXPECT_THAT(length_with(Change::kRemoved), IsAbout(12ms));
}

TEST(Edits, ANarrowedSyncWaitsForOneCallsWork) {
  EXPECT_THAT(length_with(Edit::wait_only_for(kShortLaunch)), IsAbout(2ms + 12ms));
}

}  // namespace
}  // namespace streamcheck

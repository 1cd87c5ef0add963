#include "tests/scenario.h"

namespace streamcheck {
namespace {

// Long enough to be sampled.
constexpr Int kLaunches = 170'000;

TEST(Sample, PricesALongRunAndItsOneRarePause) {
  Scenario run;
  Time now = 0us;
  for (Int i = 0; i < kLaunches; ++i) {
    now += i == 77'777 ? 200ms : 10us;
    run.kernel(kNullStream, {.issued = now, .start = now + 5us, .length = 2us});
  }
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_LT(diagnosis.priced_share, 0.5);
  EXPECT_THAT(diagnosis.findings, ElementsAre(IsFinding("short-kernels", kLaunches * 7700ns),
                                              IsFinding("host-work", 200ms)));
  EXPECT_EQ(diagnosis.findings[0].calls, kLaunches);
}

TEST(Sample, IsGivenUpWhenAGainSpansItsBlocks) {
  Scenario run;
  const Int stream = run.stream();
  run.kernel(run.stream(), {.issued = 0us, .start = 5us, .length = 10s});
  run.call(CallKind::kDeviceSync, {.at = 5us, .until = 10s + 7us});
  for (Int i = 0; i < kLaunches; ++i) {
    run.kernel(stream,
               {.issued = 10s + (i + 1) * 10us, .start = 10s + 15us + i * 102us, .length = 100us});
  }
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_EQ(diagnosis.priced_share, 1);
  EXPECT_THAT(diagnosis.findings, Contains(IsFinding("host-sync", 10s)));
}

// A loop of syncs. In one step it fills one stream with the named kernel, and then another.
Trace with_an_odd_step(Int odd, const std::string& kernel) {
  Scenario run;
  Host host(run);
  const std::array streams{run.stream(), run.stream()};
  for (Int i = 0; i < kLaunches / 2; ++i) {
    host.launch(streams.at(i % 2), {.length = 100us});
    host.sync();
    if (i != odd) continue;
    // Through a queue that holds a thousand.
    for (const Int stream : streams) {
      const Time first = host.now + 5us;
      for (Int k = 0; k < 4000; ++k) {
        const Time room = first + (k - 999) * 101us + 3us;
        host.launch(stream, {.length = 100us,
                             .returned = std::max(host.now + 3us, room),
                             .line = 10 + stream,
                             .name = kernel});
      }
    }
    host.sync({}, 9);
  }
  return run.trace();
}

TEST(Sample, KeepsAnOddStepWholeSoThatAGainWithinItIsSeen) {
  const Trace trace = with_an_odd_step(30'000, "compute");
  const auto gain = [&](bool exact) {
    const Diagnosis diagnosis = analyze(trace, {.exact = exact}).diagnosis.value();
    EXPECT_EQ(diagnosis.priced_share == 1, exact);
    const auto found = std::ranges::find(diagnosis.findings, "launch-queue-full", &Finding::cause);
    return found != diagnosis.findings.end() ? found->gain.low : 0;
  };
  EXPECT_THAT(gain(true), IsAbout(303ms));
  EXPECT_THAT(gain(false), IsAbout(303ms));
}

TEST(Sample, ANewKernelLateInALoopLeavesTheStepsBeforeItSteady) {
  const Diagnosis diagnosis = diagnose(with_an_odd_step(30'000, "evaluate"));
  EXPECT_EQ(diagnosis.loops.main_loop()->warm_up, 1);
  EXPECT_THAT(diagnosis.findings, Contains(IsFinding("launch-queue-full", 303ms)));
}

TEST(Sample, ACauseThatIsOnlyInTheWarmUpIsPaidOnce) {
  const Diagnosis diagnosis = diagnose(with_an_odd_step(4, "evaluate"));
  const auto found = std::ranges::find(diagnosis.findings, "launch-queue-full", &Finding::cause);
  ASSERT_NE(found, diagnosis.findings.end());
  EXPECT_TRUE(found->paid_once);
  EXPECT_THAT(found->gain.low, IsAbout(303ms));
}

}  // namespace
}  // namespace streamcheck

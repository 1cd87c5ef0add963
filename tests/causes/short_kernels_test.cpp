#include "tests/scenario.h"

namespace streamcheck {
namespace {

// 200 kernels of this length, launched every 10 us.
Diagnosis launch_many(Time length) {
  Scenario run;
  const Int stream = run.stream();
  for (Int i = 0; i < 200; ++i) {
    run.kernel(stream, {.issued = i * 10us,
                        .start = 5us + i * std::max<Time>(10us, length + 2us),
                        .length = length});
  }
  return diagnose(run.trace());
}

TEST(ShortKernels, EndBeforeTheNextIsLaunched) {
  // In a graph, each takes 2 us and a gap of 0.3 us, in place of 10 us.
  EXPECT_THAT(launch_many(2us).findings, ElementsAre(IsFinding("short-kernels", 200 * 7700ns)));
}

TEST(ShortKernels, LongOnesHideTheirLaunches) {
  EXPECT_THAT(launch_many(100us).findings, IsEmpty());
}

TEST(ShortKernels, AreNoGraphIfEachLaunchDiffers) {
  Scenario run;
  Host host(run);
  for (Int i = 0; i < 200; ++i) {
    host.launch(kNullStream, {.length = 2us, .blocks = i + 1});
    host.work(10us);
  }
  EXPECT_THAT(diagnose(run.trace()).findings, IsEmpty());
}

TEST(ShortKernels, AreNoGraphOnABusyGpu) {
  Scenario run;
  Host host(run);
  for (Int i = 0; i < 200; ++i) {
    host.launch(kNullStream, {.length = 25us});
    host.work(20us);
  }
  EXPECT_THAT(diagnose(run.trace()).findings, IsEmpty());
}

TEST(ShortKernels, ComeAfterTheSyncsThatWouldBreakACapture) {
  Scenario run;
  Host host(run);
  for (Int step = 0; step < 12; ++step) {
    host.launch(kNullStream, {.length = 20us, .line = 9, .name = "route"});
    for (Int i = 0; i < 80; ++i) {
      host.launch(kNullStream, {.length = 2us});
      host.work(10us);
      if (i % 10 == 9) host.read_back(kNullStream);
    }
  }
  const Diagnosis diagnosis = diagnose(run.trace());
  ASSERT_THAT(diagnosis.findings, ElementsAre(HasCause("host-sync"), HasCause("short-kernels")));
  EXPECT_EQ(diagnosis.findings[1].hidden_by, "host-sync");
  EXPECT_THAT(diagnosis.findings[1].advice.check, HasSubstr("passed by value"));
}

TEST(ShortKernels, GiveWayToHostWorkWithoutAJumpInTheGain) {
  for (Time gap = 15us; gap < 45us; gap += 3us) {
    Scenario run;
    Host host(run);
    for (Int i = 0; i < 150; ++i) {
      host.launch(kNullStream, {.length = (gap + 4us) * 65 / 100});
      host.work(gap);
    }
    const Diagnosis diagnosis = diagnose(run.trace());
    EXPECT_EQ(diagnosis.findings.size(), 1) << gap.count();
    EXPECT_NEAR(share(diagnosis.combined.high, diagnosis.replay), 0.32, 0.04) << gap.count();
  }
}

TEST(ShortKernels, WarnsOfAddressesThatAGraphWouldFreeze) {
  for (const Int buffers_in_turn : {1, 2}) {
    Scenario run;
    Host host(run);
    const std::array buffers{run.buffer(), run.buffer()};
    for (Int step = 0; step < 2000; ++step) {
      host.work(5us);
      host.launch(kNullStream, {.length = 2us, .writes = {buffers.at(step % buffers_in_turn)}});
    }
    EXPECT_EQ(
        diagnose(run.trace()).findings.at(0).advice.fix.find("come round") != std::string::npos,
        buffers_in_turn == 2);
  }
}

}  // namespace
}  // namespace streamcheck

#include "tests/scenario.h"

namespace streamcheck {
namespace {

TEST(BlockingCopy, KeepsTheNextKernelFromBeingIssued) {
  Scenario run;
  run.download(kNullStream,
               {.issued = 0us, .start = 5us, .length = 1ms, .returned = 1007us, .blocking = true});
  run.kernel(run.non_blocking_stream(), {.issued = 1010us, .start = 1015us, .length = 1ms});
  EXPECT_THAT(diagnose(run.trace()).findings, ElementsAre(IsFinding("blocking-copy", 1ms)));
}

TEST(BlockingCopy, OfTheResultAtTheEndCostsNothing) {
  Scenario run;
  run.kernel(kNullStream, {.issued = 0us, .start = 5us, .length = 1ms});
  run.download(
      kNullStream,
      {.issued = 10us, .start = 1008us, .length = 1ms, .returned = 2010us, .blocking = true});
  EXPECT_THAT(diagnose(run.trace()).findings, IsEmpty());
}

TEST(BlockingCopy, KeepsTheSyncBetweenAResultAndItsAnswer) {
  Scenario run;
  Host host(run);
  for (Int step = 0; step < 20; ++step) {
    host.copy(kNullStream, Direction::kUpload,
              {.length = 1us, .line = 4, .bytes = 512, .blocking = true});
    host.launch(kNullStream, {.length = 1ms});
    host.copy(kNullStream, Direction::kDownload,
              {.length = 1us, .line = 5, .bytes = 512, .blocking = true});
    host.work(1ms);
  }
  for (const Finding& finding : diagnose(run.trace()).findings)
    EXPECT_TRUE(finding.cause == "host-work" || finding.speedup() < 1.02) << finding.cause;
}

TEST(BlockingCopy, IncludesAMemsetThatWaits) {
  Scenario run;
  for (Int i = 0; i < 10; ++i) {
    const Time step = i * 1010us;
    run.memset(kNullStream, {.issued = step,
                             .start = step + 5us,
                             .length = 500us,
                             .returned = step + 507us,
                             .line = 5,
                             .bytes = 4096});
    run.kernel(run.non_blocking_stream(),
               {.issued = step + 508us, .start = step + 513us, .length = 495us});
    run.call(CallKind::kDeviceSync, {.at = step + 512us, .until = step + 1009us});
  }
  const Diagnosis diagnosis = diagnose(run.trace());
  const auto found = std::ranges::find(diagnosis.findings, "blocking-copy", &Finding::cause);
  ASSERT_NE(found, diagnosis.findings.end());
  EXPECT_THAT(found->advice.fix, HasSubstr("cudaMemsetAsync"));
}

TEST(BlockingCopy, GoesToTheStreamThatUsesItsBytes) {
  Scenario run;
  Host host(run);
  const std::array streams{run.stream(), run.stream(), run.stream()};
  const std::array tables{run.buffer(), run.buffer(), run.buffer()};
  const Int source = run.buffer(kMiB, MemoryKind::kPageable);
  for (Int i = 0; i < 60; ++i) {
    host.copy(kNullStream, Direction::kUpload,
              {.length = 2us,
               .line = 5,
               .bytes = 1024,
               .memory = MemoryKind::kPageable,
               .blocking = true,
               .reads = {source + i * 1024},
               .writes = {tables.at(i % 3)}});
    host.launch(streams.at(i % 3), {.length = 1ms, .writes = {tables.at(i % 3)}});
    host.free_at[kNullStream] = host.free_at[streams.at(i % 3)];
  }
  EXPECT_THAT(diagnose(run.trace()).findings,
              ElementsAre(AllOf(SpeedsUp("blocking-copy", 3), HasSafety(Safety::kNoConflictSeen))));
}

}  // namespace
}  // namespace streamcheck

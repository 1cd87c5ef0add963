#include "tests/scenario.h"

namespace streamcheck {
namespace {

// Downloads 72 MB in 10 ms, and then runs a kernel of 1 ms on another stream.
Diagnosis download(Int steps, bool with_pinned_copy) {
  Scenario run;
  const Int copies = run.stream();
  const Int kernels = run.stream();
  Host host(run);
  if (with_pinned_copy) host.copy(copies, Direction::kUpload, {.length = 3ms, .bytes = 72'000'000});
  host.sync();
  for (Int step = 0; step < steps; ++step) {
    host.copy(copies, Direction::kDownload,
              {.length = 10ms,
               .returned = host.now + 10007us,
               .line = 5,
               .bytes = 72'000'000,
               .memory = MemoryKind::kPageable});
    host.launch(kernels, {.length = 1ms});
    host.sync();
  }
  return diagnose(run.trace());
}

TEST(PageableMemory, HoldsTheHostAndIsSlow) {
  // The copy takes what the pinned one did, and the kernel runs beside it.
  EXPECT_THAT(download(10, /*with_pinned_copy=*/true).findings.at(0),
              SpeedsUp("pageable-memory", 11.0 / 3));
}

TEST(PageableMemory, WithoutAPinnedCopyTheRateIsARangeFromTheLink) {
  const Finding finding = download(10, /*with_pinned_copy=*/false).findings.at(0);
  // 72% to 88% of 50 GB/s leaves 2 to 1.64 ms.
  EXPECT_THAT(finding, IsFinding("pageable-memory", 10 * 9ms));
  EXPECT_THAT(finding.gain.high, IsAbout(10 * 9364us));
}

TEST(PageableMemory, IsNotWorthPinningForOneCopyThatGainsLessThanThatCosts) {
  EXPECT_THAT(download(1, /*with_pinned_copy=*/false).findings, IsEmpty());
}

TEST(PageableMemory, ASmallUploadIsStagedAndCostsNothing) {
  Scenario run;
  const Int stream = run.stream();
  run.kernel(stream, {.issued = 0us, .start = 5us, .length = 1ms});
  run.upload(stream, {.issued = 5us,
                      .start = 1007us,
                      .length = 2us,
                      .bytes = 4096,
                      .memory = MemoryKind::kPageable});
  run.kernel(run.stream(), {.issued = 10us, .start = 15us, .length = 1ms});
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  EXPECT_THAT(diagnosis.replay, IsAbout(1015us));
}

TEST(PageableMemory, ABufferThatIsRefilledAtOnceNeedsTwoOnceItIsPinned) {
  Scenario run;
  Host host(run);
  const Int stream = run.stream();
  const Int staging = run.buffer(16 * kMiB, MemoryKind::kPageable);
  const Int chunk = run.buffer();
  const Int totals = run.buffer();
  for (Int step = 0; step < 20; ++step) {
    host.work(500us);
    const Time end = std::max(host.now, host.free_at[stream]) + 2ms;
    host.copy(stream, Direction::kUpload,
              {.length = 2ms,
               .returned = end,
               .line = 5,
               .memory = MemoryKind::kPageable,
               .reads = {staging},
               .writes = {chunk}});
    host.launch(stream, {.length = 300us, .reads = {chunk}, .writes = {totals}});
  }
  EXPECT_THAT(diagnose(run.trace()).findings.at(0),
              AllOf(HasCause("pageable-memory"), HasSafety(Safety::kNeeded, "it needs two")));
}

}  // namespace
}  // namespace streamcheck

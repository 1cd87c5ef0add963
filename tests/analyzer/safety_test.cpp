// What keeps a fix from being marked no-conflict-seen.

#include "src/report/words/words.h"
#include "tests/scenario.h"

namespace streamcheck {
namespace {

// Each step does what a test says, and then waits for the device.
class DroppingASync : public testing::Test {
 protected:
  template <class Step>
  std::string safety(Step step) {
    for (Int i = 0; i < 20; ++i) {
      host.work(1ms);
      step(i);
      host.sync({}, 50);
    }
    for (const Finding& finding : diagnose(run.trace()).findings) {
      if (finding.cause == "host-sync") return safety_text(finding);
    }
    return "no finding";
  }
  void compute(Int stream, std::vector<Int> reads, Int writes,
               const std::string& name = "compute") {
    host.launch(stream,
                {.length = 1ms, .name = name, .reads = std::move(reads), .writes = {writes}});
  }

  Scenario run;
  Host host{run};
  Int one = run.non_blocking_stream();
  Int other = run.non_blocking_stream();
  Int input = run.buffer();
  Int output = run.buffer();
  Int spare = run.buffer();
  Int pinned = run.buffer(16 * kMiB, MemoryKind::kPinned);
};

TEST_F(DroppingASync, IsSafeAmongKernelsThatAreSeenWhole) {
  EXPECT_THAT(safety([&](Int) { compute(one, {input}, output); }), HasSubstr("no conflict seen"));
}

TEST_F(DroppingASync, AfterADownloadWithNoAddresses) {
  EXPECT_THAT(safety([&](Int) {
                compute(one, {input}, output);
                host.copy(one, Direction::kDownload, {.length = 1us, .line = 3, .bytes = 4});
              }),
              HasSubstr("does not have all the addresses that the 4 B download"));
}

TEST_F(DroppingASync, AfterAKernelThatReadsTheHostsMemory) {
  EXPECT_THAT(safety([&](Int) { compute(one, {pinned}, output); }),
              HasSubstr("the host may reuse"));
}

TEST_F(DroppingASync, AfterAKernelWithAPointerToUnknownMemory) {
  EXPECT_THAT(safety([&](Int) { compute(one, {0}, output); }), HasSubstr("all the addresses"));
}

TEST_F(DroppingASync, AfterTwoUploadsOfOneBuffer) {
  EXPECT_THAT(safety([&](Int step) {
                for (const auto& [stream, to] : {std::pair(one, input), std::pair(other, spare)}) {
                  host.copy(stream, Direction::kUpload,
                            {.length = 500us,
                             .line = stream,
                             .blocking = stream == other,
                             .reads = {pinned},
                             .writes = {to},
                             .hash = step});
                }
                compute(one, {input}, output);
              }),
              HasSubstr("and then the host writes it"));
}

TEST_F(DroppingASync, InARank) {
  std::get<ProcessRow>(run.rows.front()).rank = 0;
  EXPECT_THAT(safety([&](Int) { compute(one, {input}, output); }), HasSubstr("another rank"));
}

TEST_F(DroppingASync, BeforeAKernelThatMayReachBelowItsPointer) {
  EXPECT_THAT(safety([&](Int step) {
                step % 2 == 0 ? compute(one, {input}, spare)
                              : compute(other, {input + 4096}, output);
              }),
              HasSubstr("uses a part of an allocation"));
}

TEST_F(DroppingASync, BeforeSuchAKernelThatComesSecondInItsStream) {
  EXPECT_THAT(safety([&](Int step) {
                compute(step == 9 ? one : other, {}, step == 9 ? spare : output);
                if (step == 10) compute(other, {input + 4096}, output);
              }),
              HasSubstr("uses a part of an allocation"));
}

}  // namespace
}  // namespace streamcheck

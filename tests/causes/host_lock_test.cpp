#include "src/report/words/words.h"
#include "tests/scenario.h"

namespace streamcheck {
namespace {

// Two threads each launch and sync under one lock, in turns.
Trace take_turns(Int blocks, MaybeInt (*holder)(Int thread)) {
  Scenario run;
  std::array hosts{Host(run, 1), Host(run, 2)};
  const std::array streams{run.stream(), run.stream()};
  Time released{};
  for (Int turn = 0; turn < 40; ++turn) {
    Host& host = hosts[turn % 2];
    host.work(std::max<Time>(0us, released + 20us - host.now),
              {.line = 10, .state = HostState::kLock, .holder = holder(turn % 2 + 1)});
    host.launch(streams[turn % 2], {.length = 10ms, .line = 11, .blocks = blocks});
    host.sync(streams[turn % 2], 12);
    released = host.now;
  }
  return run.trace();
}

MaybeInt the_other(Int thread) { return 3 - thread; }

TEST(HostLock, NamesTheHolderAndGainsWhatRunningSideBySideWould) {
  const Trace trace = take_turns(1, the_other);
  const Finding first = diagnose(trace).findings.at(0);
  ASSERT_THAT(first, SpeedsUp("host-lock", 2));
  EXPECT_EQ(trace.sites[first.sites.at(0).site].line, 12);
  EXPECT_THAT(
      evidence_text(first.advice.evidence),
      testing::ContainsRegex("holder was thread . at app.cu:12, and thread . waited at app.cu:10"));
}

TEST(HostLock, CostsNothingWhenEachKernelFillsTheGpu) {
  EXPECT_THAT(diagnose(take_turns(kWholeGpu, the_other)).findings,
              Not(Contains(HasCause("host-lock"))));
}

TEST(HostLock, AWaitWithNoHolderMayBeForAResultAndIsLeftAlone) {
  EXPECT_THAT(diagnose(take_turns(1, [](Int) { return MaybeInt(); })).findings,
              Not(Contains(HasCause("host-lock"))));
}

}  // namespace
}  // namespace streamcheck

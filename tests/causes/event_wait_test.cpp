#include "tests/scenario.h"

namespace streamcheck {
namespace {

TEST(EventWait, MakesTwoStreamsTakeTurns) {
  Scenario run;
  const std::array streams{run.stream(), run.stream()};
  for (Int i = 0; i < 4; ++i) {
    const Int stream = streams.at(i % 2);
    run.call(CallKind::kStreamWait, {.at = i * 10us, .stream = stream, .event = 1});
    run.kernel(stream, {.issued = i * 10us + 3us, .start = 8us + i * 1004us, .length = 1ms});
    run.call(CallKind::kEventRecord,
             {.at = i * 10us + 7us, .stream = stream, .event = 1, .line = 3});
  }
  EXPECT_THAT(diagnose(run.trace()).findings, ElementsAre(IsFinding("event-wait", 2ms)));
}

TEST(EventWait, AKernelMayWaitForItsUpload) {
  Scenario run;
  const Int copies = run.stream();
  const Int kernels = run.stream();
  run.upload(copies, {.issued = 0us, .start = 5us, .length = 1ms});
  run.call(CallKind::kEventRecord, {.at = 5us, .stream = copies, .event = 1});
  run.call(CallKind::kStreamWait, {.at = 10us, .stream = kernels, .event = 1});
  run.kernel(kernels, {.issued = 15us, .start = 1010us, .length = 1ms});
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  EXPECT_EQ(diagnosis.unexplained, 0);
}

TEST(EventWait, BindsToTheRecordBeforeItAndNotToALaterOne) {
  Scenario run;
  const Int a = run.stream();
  const Int b = run.stream();
  run.call(CallKind::kEventRecord, {.at = 0us, .stream = a, .event = 1});
  run.kernel(a, {.issued = 5us, .start = 10us, .length = 1ms});
  run.call(CallKind::kStreamWait, {.at = 10us, .stream = b, .event = 1});
  run.call(CallKind::kEventRecord, {.at = 15us, .stream = a, .event = 1});
  run.kernel(b, {.issued = 20us, .start = 25us, .length = 1ms});
  EXPECT_THAT(diagnose(run.trace()).replay, IsAbout(1020us));
}

TEST(EventWait, BlamesTheRecordThatCameAfterUnrelatedWorkAndKeepsBothWaits) {
  Scenario run;
  const Int solver = run.non_blocking_stream();
  const Int renderer = run.non_blocking_stream();
  Host host(run);
  const auto hand_over = [&](Int from, Int to, Int line) {
    host.call(CallKind::kEventRecord, 1us, {.stream = from, .event = from, .line = line});
    host.call(CallKind::kStreamWait, 1us, {.stream = to, .event = from, .line = line + 1});
    host.free_at[to] = host.free_at[from];
  };
  for (Int step = 0; step < 20; ++step) {
    host.launch(solver, {.length = 500us, .name = "simulate"});
    host.launch(solver, {.length = 1500us, .name = "statistics"});
    hand_over(solver, renderer, 20);
    host.launch(renderer, {.length = 2ms, .name = "render"});
    hand_over(renderer, solver, 30);
  }
  const Trace trace = run.trace();
  const Diagnosis diagnosis = diagnose(trace);
  ASSERT_THAT(diagnosis.findings, ElementsAre(SpeedsUp("event-wait", 4 / 2.5)));
  EXPECT_EQ(trace.sites[diagnosis.findings[0].sites.at(0).site].line, 20);
}

// A producer and a consumer of 1 ms each hand one buffer back and forth.
Diagnosis hand_back_and_forth(bool consumer_writes) {
  Scenario run;
  Host host(run);
  const std::array streams{run.non_blocking_stream(), run.non_blocking_stream()};
  const Int input = run.buffer();
  const Int shared = run.buffer();
  const Int output = run.buffer();
  for (Int i = 0; i < 160; ++i) {
    const Int from = streams.at(i % 2);
    const Int to = streams.at((i + 1) % 2);
    host.launch(from, {.length = 1ms,
                       .line = 5 + i % 2,
                       .reads = {i % 2 == 0 ? input : shared},
                       .writes = {i % 2 == 0        ? shared
                                  : consumer_writes ? input
                                                    : output}});
    host.call(CallKind::kEventRecord, 1us, {.stream = from, .event = from, .line = 10 + i % 2});
    host.call(CallKind::kStreamWait, 1us, {.stream = to, .event = from, .line = 20 + i % 2});
    host.free_at[to] = host.free_at[from];
  }
  return diagnose(run.trace());
}

TEST(EventWait, ThatOnlyFreesABufferIsEndedByASecondOne) {
  EXPECT_THAT(
      hand_back_and_forth(/*consumer_writes=*/false).findings,
      ElementsAre(AllOf(SpeedsUp("event-wait", 2), HasSafety(Safety::kNeeded, "two copies"))));
}

TEST(EventWait, IsNoFindingWhereEachKernelNeedsTheOneBefore) {
  EXPECT_THAT(hand_back_and_forth(/*consumer_writes=*/true).findings, IsEmpty());
}

}  // namespace
}  // namespace streamcheck

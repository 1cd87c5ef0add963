#include "src/report/words/words.h"
#include "tests/scenario.h"

namespace streamcheck {
namespace {

TEST(Diagnosis, CausesThatHideEachOtherAreBothListed) {
  Scenario run;
  for (Int i = 0; i < 3; ++i) {
    const Time round = i * 1015us;
    run.kernel(run.stream(), {.issued = round, .start = round + 5us, .length = 1ms});
    run.kernel(kNullStream,
               {.issued = round + 5us, .start = round + 1008us, .length = 1us, .line = 3});
    run.call(CallKind::kDeviceSync, {.at = round + 10us, .until = round + 1012us});
  }
  const Diagnosis diagnosis = diagnose(run.trace());
  ASSERT_THAT(diagnosis.findings, testing::UnorderedElementsAre(IsFinding("null-stream", 0ms),
                                                                IsFinding("host-sync", 0ms)));
  EXPECT_EQ(diagnosis.findings[0].hidden_by, diagnosis.findings[1].cause);
  EXPECT_EQ(diagnosis.findings[1].hidden_by, diagnosis.findings[0].cause);
  EXPECT_THAT(diagnosis.combined.low, IsAbout(2ms));
}

TEST(Limits, OneCopyEngineServesBothDirectionsInTurn) {
  Scenario run(/*copy_engines=*/1);
  run.upload(run.stream(), {.issued = 0us, .start = 5us, .length = 1ms});
  run.download(run.stream(), {.issued = 5us, .start = 1006us, .length = 1ms});
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  EXPECT_EQ(diagnosis.unexplained, 0);
  EXPECT_EQ(diagnosis.limits.at(0).cause, "copy-engine-busy");
  EXPECT_THAT(limit_text(diagnosis.limits.at(0)), HasSubstr("only one copy engine"));
}

TEST(Limits, PeerCopiesHaveAnEngineOfTheirOwn) {
  Scenario run;
  run.upload(run.stream(), {.issued = 0us, .start = 5us, .length = 1ms});
  run.copy(run.stream(), {.issued = 5us, .start = 10us, .length = 2ms}, Direction::kPeer);
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_THAT(diagnosis.replay, IsAbout(2010us));
  EXPECT_THAT(limit_text(diagnosis.limits.at(0)), HasSubstr("peer copies"));
}

TEST(Limits, PeerCopiesThatRanSideBySideHaveAnEngineEach) {
  Scenario run;
  for (Int i = 0; i < 3; ++i) {
    run.copy(run.stream(), {.issued = i * 5us, .start = 5us + i * 5us, .length = 2ms},
             Direction::kPeer);
  }
  EXPECT_THAT(diagnose(run.trace()).replay, IsAbout(2ms));
}

TEST(Limits, ACopyWithinTheHostHoldsItsThreadAndNotTheGpu) {
  Scenario run;
  Host host(run);
  host.copy(run.stream(), Direction::kOnHost, {.length = 2ms, .blocking = true});
  host.launch(run.stream(), {.length = 1ms});
  const Trace trace = run.trace();
  EXPECT_THAT(model_of(trace).busy[DeviceId(0)].total(), IsAbout(1ms));
  EXPECT_THAT(diagnose(trace).replay, IsAbout(3ms));
  EXPECT_THAT(diagnose(trace).findings, IsEmpty());
}

TEST(Limits, ProcessesOnOneGpuTakeTurns) {
  Scenario run;
  run.kernel(kNullStream, {.issued = 0us, .start = 5us, .length = 10ms, .blocks = kWholeGpu});
  run.in_process(1);
  run.kernel(kNullStream, {.issued = 500us, .start = 505us, .length = 10ms, .blocks = kWholeGpu});
  const Trace trace = run.trace();
  EXPECT_EQ(trace.devices.size(), 1);
  EXPECT_EQ(diagnose(trace).limits.at(0).cause, "shared-gpu");
}

TEST(CudaGraphs, CapturedCallsAreNoWorkAndBranchesAreNoStreams) {
  Scenario run;
  const Int stream = run.stream();
  run.call(CallKind::kBeginCapture, {.at = 0us, .stream = stream});
  run.call(CallKind::kLaunch, {.at = 5us, .stream = stream});
  run.call(CallKind::kEndCapture, {.at = 10us, .stream = stream});
  run.add(GraphEdgeRow{.earlier = 1, .later = 3});
  run.add(GraphEdgeRow{.earlier = 2, .later = 3});
  run.call(CallKind::kGraphLaunch, {.at = 20us, .stream = stream});
  run.graph_node(1, stream, {.start = 25us, .length = 1ms});
  run.graph_node(2, 99, {.start = 26us, .length = 2ms});
  run.graph_node(3, stream, {.start = 2027us, .length = 1ms});
  const Trace trace = run.trace();
  EXPECT_THAT(trace.warnings, IsEmpty());
  for (const Operation& op : trace.ops) EXPECT_EQ(trace.streams[op.stream].number, stream);
  const Diagnosis diagnosis = diagnose(trace);
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  EXPECT_THAT(diagnosis.replay, IsAbout(3ms));
}

TEST(CudaGraphs, ANodeAfterAChildGraphWaitsForItsWork) {
  Scenario run;
  const Int stream = run.stream();
  run.add(GraphEdgeRow{.earlier = 1, .later = 2});  // 2 is the child graph, and 9 its node
  run.add(GraphEdgeRow{.earlier = 2, .later = 3});
  run.call(CallKind::kGraphLaunch, {.at = 0us, .stream = stream});
  run.graph_node(1, stream, {.start = 5us, .length = 1ms});
  run.graph_node(9, stream, {.start = 1006us, .length = 1ms});
  run.graph_node(3, stream, {.start = 2007us, .length = 1ms});
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_THAT(diagnosis.replay, IsAbout(3ms));
  EXPECT_EQ(diagnosis.unexplained, 0);
}

TEST(DependentLaunch, OverlapWithinAStreamIsNotCountedTwice) {
  Scenario run;
  run.kernel(kNullStream, {.issued = 0us, .start = 5us, .length = 1ms});
  run.kernel(kNullStream, {.issued = 5us, .start = 505us, .length = 1ms});
  EXPECT_THAT(diagnose(run.trace()).replay, IsAbout(1505us));
}

TEST(Replay, ASmallUploadThatWasSeenToOvertakeWaitsForNoEngine) {
  Scenario run;
  const Int prefetch = run.stream();
  const Int compute = run.stream();
  run.upload(prefetch, {.issued = 0us, .start = 5us, .length = 2ms});
  run.upload(compute, {.issued = 10us, .start = 15us, .length = 4us, .bytes = 4096});
  run.kernel(compute, {.issued = 20us, .start = 25us, .length = 2ms});
  EXPECT_THAT(diagnose(run.trace()).replay, IsAbout(2025us));
}

}  // namespace
}  // namespace streamcheck

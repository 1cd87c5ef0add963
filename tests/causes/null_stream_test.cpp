#include "tests/scenario.h"

namespace streamcheck {
namespace {

// 1 ms on one stream, a moment on the default stream, and 1 ms on another stream.
void interleave(Scenario& run, StreamKind kind, Int blocks, Time middle_starts, Time last_starts) {
  const Int a = run.stream(kind);
  const Int b = run.stream(kind);
  run.kernel(a, {.issued = 0us, .start = 5us, .length = 1ms, .blocks = blocks});
  run.kernel(kNullStream, {.issued = 10us, .start = middle_starts, .length = 1us, .line = 41});
  run.kernel(b, {.issued = 20us, .start = last_starts, .length = 1ms, .blocks = blocks});
}

TEST(NullStream, MakesBlockingStreamsTakeTurns) {
  Scenario run;
  interleave(run, StreamKind::kBlocking, 1, 1008us, 1012us);
  const Trace trace = run.trace();
  const Diagnosis diagnosis = diagnose(trace);
  ASSERT_THAT(diagnosis.findings, ElementsAre(IsFinding("null-stream", 1ms)));
  EXPECT_EQ(trace.sites[diagnosis.findings[0].sites.at(0).site].line, 41);
  EXPECT_TRUE(diagnosis.serialized);
}

TEST(NullStream, HoldsBackPerThreadDefaultStreamsToo) {
  Scenario run;
  interleave(run, StreamKind::kPerThread, 1, 1008us, 1012us);
  EXPECT_THAT(diagnose(run.trace()).findings, ElementsAre(IsFinding("null-stream", 1ms)));
}

TEST(NullStream, CostsNothingWhenTheOtherStreamsAreNonBlocking) {
  Scenario run;
  interleave(run, StreamKind::kNonBlocking, 1, 15us, 25us);
  EXPECT_THAT(diagnose(run.trace()).findings, IsEmpty());
}

TEST(NullStream, CostsNothingWhenTheKernelsFillTheGpu) {
  Scenario run;
  interleave(run, StreamKind::kBlocking, kWholeGpu, 1008us, 1012us);
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  EXPECT_EQ(diagnosis.limits.at(0).cause, "gpu-full");
}

TEST(NullStream, GivesARangeWhenKernelsFitTogetherButTouchEverySm) {
  Scenario run;
  interleave(run, StreamKind::kBlocking, 100, 1008us, 1012us);
  const Diagnosis diagnosis = diagnose(run.trace());
  ASSERT_THAT(diagnosis.findings, ElementsAre(IsFinding("null-stream", 0ms)));
  EXPECT_THAT(diagnosis.findings[0].gain.high, IsAbout(1ms));
}

TEST(NullStream, AnEventRecordIsABarrierWithoutWork) {
  Scenario run;
  run.kernel(run.stream(), {.issued = 0us, .start = 5us, .length = 1ms});
  run.call(CallKind::kEventRecord, {.at = 10us, .stream = kNullStream, .event = 1});
  run.kernel(run.stream(), {.issued = 20us, .start = 1010us, .length = 1ms});
  EXPECT_THAT(diagnose(run.trace()).findings, ElementsAre(IsFinding("null-stream", 1ms)));
}

TEST(NullStream, ThreadsQueueOnIt) {
  Scenario run;
  for (Int i = 0; i < 8; ++i) {
    run.kernel(kNullStream,
               {.issued = i * 10us, .start = 5us + i * 1002us, .length = 1ms, .thread = 1 + i % 2});
  }
  EXPECT_THAT(diagnose(run.trace()).findings, ElementsAre(IsFinding("null-stream", 4ms)));
}

TEST(NullStream, IsNotCheckedWithoutStreamFlags) {
  Scenario run;
  run.evidence.stream_flags = false;
  interleave(run, StreamKind::kUnknown, 1, 1008us, 1012us);
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_THAT(diagnosis.findings, Not(Contains(HasCause("null-stream"))));
  EXPECT_THAT(diagnosis.not_checked, Contains(testing::Field(&NotChecked::cause, "null-stream")));
}

TEST(NullStream, NeverPartsTheMainThreadFromTheBackwardPass) {
  Scenario run;
  run.through(7, "/libtorch_cpu.so", "torch::autograd::Engine::thread_main(");
  Host host(run, 1);
  Host backward(run, 2);
  for (Int step = 0; step < 10; ++step) {
    for (Int i = 0; i < 12; ++i) host.launch(kNullStream, {.length = 500us});
    backward.now = host.now + 50us;
    backward.free_at = host.free_at;
    for (Int i = 0; i < 12; ++i) backward.launch(kNullStream, {.length = 500us, .line = 7});
    host.now = backward.now + 600us;
    host.free_at = backward.free_at;
  }
  EXPECT_THAT(diagnose(run.trace()).findings, IsEmpty());
}

TEST(NullStream, NorFromAThreadThatLaunchesItsCollectives) {
  const auto findings = [](const std::string& name) {
    Scenario run;
    for (Int i = 0; i < 8; ++i) {
      run.kernel(kNullStream, {.issued = i * 10us,
                               .start = 5us + i * 1002us,
                               .length = 1ms,
                               .thread = 1 + i % 2,
                               .name = i % 2 == 0 ? "compute" : name});
    }
    return diagnose(run.trace()).findings;
  };
  EXPECT_THAT(findings("other"), Contains(HasCause("null-stream")));
  EXPECT_THAT(findings("ncclDevKernel_AllReduce"), Not(Contains(HasCause("null-stream"))));
}

enum class Uses : std::uint8_t { kItsOwn, kOneStreams, kAllStreams };

// Three streams compute for 1 ms in turn, each followed by a moment on the default stream.
Diagnosis between_streams(Uses uses) {
  Scenario run;
  Host host(run);
  const std::array streams{run.stream(), run.stream(), run.stream()};
  const std::array fields{run.buffer(), run.buffer(), run.buffer()};
  const Int log = run.buffer();
  for (Int i = 0; i < 30; ++i) {
    const Int stream = streams.at(i % 3);
    const Int field = fields.at(i % 3);
    host.free_at[stream] = host.free_at[kNullStream];
    host.launch(
        stream,
        {.length = 1ms, .reads = {uses == Uses::kAllStreams ? log : field}, .writes = {field}});
    host.free_at[kNullStream] = host.free_at[stream];
    host.launch(kNullStream, {.length = 1us,
                              .line = 41,
                              .reads = {uses == Uses::kItsOwn ? log : field},
                              .writes = {uses == Uses::kOneStreams ? field : log}});
  }
  return diagnose(run.trace());
}

TEST(NullStream, MayJustLeaveIfItSharesNoData) {
  EXPECT_THAT(between_streams(Uses::kItsOwn).findings,
              ElementsAre(AllOf(SpeedsUp("null-stream", 3),
                                HasSafety(Safety::kNoConflictSeen, "a stream of its own"))));
}

TEST(NullStream, BelongsOnTheOneStreamWhoseDataItUses) {
  EXPECT_THAT(between_streams(Uses::kOneStreams).findings,
              ElementsAre(AllOf(SpeedsUp("null-stream", 3),
                                HasSafety(Safety::kNeeded, "the stream whose data it uses"))));
}

TEST(NullStream, IsNoFindingWhereTheDataNeedsEveryWait) {
  EXPECT_THAT(between_streams(Uses::kAllStreams).findings, IsEmpty());
}

}  // namespace
}  // namespace streamcheck

#include "tests/scenario.h"

namespace streamcheck {
namespace {

// Slices that are uploaded, computed on and downloaded, 1 ms each, all on one stream.
Diagnosis slices_on_one_stream(Int slices) {
  Scenario run;
  const Int stream = run.stream();
  for (Int i = 0; i < slices; ++i) {
    const Time start = 5us + i * 3006us;
    run.upload(stream, {.issued = i * 15us, .start = start, .length = 1ms});
    run.kernel(stream, {.issued = i * 15us + 5us, .start = start + 1002us, .length = 1ms});
    run.download(stream, {.issued = i * 15us + 10us, .start = start + 2004us, .length = 1ms});
  }
  return diagnose(run.trace());
}

TEST(SingleStream, TwoSlicesCouldTakeFourTurnsAndNotSix) {
  EXPECT_THAT(slices_on_one_stream(2).findings, ElementsAre(IsFinding("single-stream", 2ms)));
}

TEST(SingleStream, OneSliceHasNothingToOverlapWith) {
  EXPECT_THAT(slices_on_one_stream(1).findings, IsEmpty());
}

TEST(SingleStream, AnEventMovesWithTheDownloadThatItFollows) {
  Scenario run;
  const Int stream = run.stream();
  Host host(run);
  for (Int step = 0; step < 30; ++step) {
    host.launch(stream, {.length = 2ms});
    host.copy(stream, Direction::kDownload, {.length = 1ms, .line = 5});
    host.call(CallKind::kEventRecord, 1us, {.stream = stream, .event = 1});
  }
  EXPECT_THAT(diagnose(run.trace()).findings, ElementsAre(SpeedsUp("single-stream", 1.5)));
}

TEST(SingleStream, ComesAfterPinningWhereThatGainsNearlyAsMuch) {
  Scenario run;
  const Int stream = run.stream();
  Host host(run);
  host.copy(stream, Direction::kUpload, {.length = 200us, .line = 9});
  for (Int step = 0; step < 30; ++step) {
    const Time end = std::max(host.now, host.free_at[stream]) + 1ms;
    host.copy(stream, Direction::kUpload,
              {.length = 1ms, .returned = end, .line = 5, .memory = MemoryKind::kPageable});
    host.now = end;
    host.launch(stream, {.length = 2ms});
  }
  EXPECT_THAT(diagnose(run.trace()).findings.at(0), SpeedsUp("pageable-memory", 3 / 2.2));
}

// Each step has four kernels of 1 ms. Each is given the buffers that `uses` says.
template <class Uses>
Diagnosis four_kernels(Uses uses, Int blocks = 1) {
  Scenario run;
  Host host(run);
  const Int stream = run.stream();
  const std::array buffers{run.buffer(), run.buffer(), run.buffer(), run.buffer(), run.buffer()};
  for (Int i = 0; i < 80; ++i) {
    GpuWork work{.length = 1ms, .line = 5 + i % 4, .blocks = blocks};
    uses(work, buffers, i % 4);
    host.launch(stream, work);
  }
  return diagnose(run.trace());
}

constexpr auto kOwnOutputs = [](GpuWork& work, const auto& buffers, Int i) {
  work.reads = {buffers.back()};
  work.writes = {buffers.at(i)};
};

TEST(SingleStream, KernelsThatShareOnlyAnInputCouldRunSideBySide) {
  const Diagnosis diagnosis = four_kernels(kOwnOutputs);
  ASSERT_THAT(diagnosis.findings,
              ElementsAre(AllOf(SpeedsUp("single-stream", 4),
                                HasSafety(Safety::kNoConflictSeen, "4 chains"))));
}

TEST(SingleStream, KernelsThatFillTheGpuCouldNot) {
  EXPECT_THAT(four_kernels(kOwnOutputs, kWholeGpu).findings, IsEmpty());
}

TEST(SingleStream, NorCouldKernelsThatFeedEachOther) {
  const auto chain = [](GpuWork& work, const auto& buffers, Int i) {
    work.reads = {buffers.at(i)};
    work.writes = {buffers.at((i + 1) % 4)};
  };
  EXPECT_THAT(four_kernels(chain).findings, IsEmpty());
}

TEST(SingleStream, NorKernelsWhoseOutputsAreNotSeen) {
  const auto no_output = [](GpuWork& work, const auto& buffers, Int i) {
    work.reads = {buffers.at(i)};
  };
  const auto pointers = [](GpuWork& work, const auto& buffers, Int i) {
    work.name = "batched(float**)";
    work.writes = {buffers.at(i)};
  };
  EXPECT_THAT(four_kernels(no_output).findings, IsEmpty());
  EXPECT_THAT(four_kernels(pointers).findings, IsEmpty());
}

TEST(SingleStream, AGraphOfOneChainCouldHaveBranches) {
  Scenario run;
  const Int stream = run.stream();
  const std::array buffers{run.buffer(), run.buffer(), run.buffer()};
  for (Int node = 1; node < 3; ++node) run.add(GraphEdgeRow{0, node, node + 1});
  for (Int step = 0; step < 20; ++step) {
    run.call(CallKind::kGraphLaunch, {.at = step * 10us, .stream = stream});
    for (Int i = 0; i < 3; ++i) {
      GpuWork work{.start = 5us + (3 * step + i) * 1001us, .length = 1ms, .line = 10 + i};
      work.writes = {buffers.at(i % 2)};
      if (i == 2) work.reads = {buffers[1]};
      run.graph_node(i + 1, stream, work);
    }
  }
  const Trace trace = run.trace();
  const Diagnosis diagnosis = diagnose(trace);
  ASSERT_THAT(diagnosis.findings, ElementsAre(AllOf(SpeedsUp("single-stream", 1.5),
                                                    HasSafety(Safety::kNeeded, "branches"))));
  EXPECT_EQ(trace.sites[diagnosis.findings[0].sites.at(0).site].line, 11);
}

TEST(SingleStream, AScalarThatIsReadFromTheHostDoesNotTieAKernelDown) {
  Scenario run;
  Host host(run);
  const Int stream = run.stream();
  const std::array buffers{run.buffer(), run.buffer()};
  for (Int step = 0; step < 20; ++step) {
    for (Int i = 0; i < 2; ++i)
      host.launch(stream, {.length = 1ms, .line = 10 + i, .reads = {0}, .writes = {buffers.at(i)}});
  }
  EXPECT_THAT(diagnose(run.trace()).findings,
              ElementsAre(AllOf(SpeedsUp("single-stream", 2), HasSafety(Safety::kUnknown))));
}

TEST(SingleStream, AnUploadThatOverwritesWhatAKernelReadsNeedsASecondBuffer) {
  Scenario run;
  Host host(run);
  const Int stream = run.stream();
  const Int batch = run.buffer();
  const Int totals = run.buffer();
  const Int dataset = run.buffer(480 * kMiB, MemoryKind::kPinned);
  for (Int step = 0; step < 30; ++step) {
    host.copy(stream, Direction::kUpload,
              {.length = 1ms, .line = 5, .reads = {dataset + step * 16 * kMiB}, .writes = {batch}});
    host.launch(stream, {.length = 1ms, .reads = {batch}, .writes = {totals}});
  }
  EXPECT_THAT(
      diagnose(run.trace()).findings,
      ElementsAre(AllOf(SpeedsUp("single-stream", 2), HasSafety(Safety::kNeeded, "two copies"))));
}

}  // namespace
}  // namespace streamcheck

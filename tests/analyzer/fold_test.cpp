// A long run that is read only in stretches must give the answers of the whole.

#include "base/statistics.h"
#include "base/system.h"
#include "tests/scenario.h"
#include "trace/format/writer.h"

namespace streamcheck {
namespace {

using testing::DoubleNear;

constexpr Int kSteps = 4000;
constexpr Selection kInSmallPieces{.fold_from = 0, .piece_operations = 400};

class Folding : public testing::Test {
 protected:
  // Ten launches on two streams, each of which the host waits for.
  void step(Time kernel = 100us) {
    for (Int i = 0; i < 10; ++i) {
      host.launch(streams.at(i % 2), {.length = kernel, .line = 10 + i});
      host.sync(streams.at(i % 2));
    }
  }

  Trace load(const Selection& selection) {
    if (!exists(path_)) {
      TraceWriter writer(path_);
      for (const AnyRow& any : run.rows) std::visit([&](const auto& row) { writer.add(row); }, any);
      writer.commit();
    }
    return load_trace(path_, {}, selection);
  }

  static void expect_alike(Ns folded, Ns whole) {
    EXPECT_THAT(share(folded, whole), DoubleNear(1, 0.02)) << folded << " against " << whole;
  }

  // Returns the folded trace's.
  Diagnosis expect_the_same_answers() {
    const Trace all = load({});
    const Trace part = load(kInSmallPieces);
    EXPECT_LT(2 * part.ops.size(), all.ops.size());
    EXPECT_THAT(part.warnings, IsEmpty());
    const Analysis whole = analyze(all, {});
    const Analysis folded = analyze(part, {});
    EXPECT_EQ(folded.window.whole_length(), whole.window.length());
    EXPECT_EQ(folded.overlap.devices[0].kernels, whole.overlap.devices[0].kernels);
    expect_alike(folded.overlap.devices[0].busy, whole.overlap.devices[0].busy);
    expect_alike(folded.overlap.streams[0].kernels, whole.overlap.streams[0].kernels);
    const Diagnosis& expected = *whole.diagnosis;
    const Diagnosis& found = *folded.diagnosis;
    EXPECT_THAT(found.doubts, IsEmpty());
    expect_alike(found.loops.main_loop()->count_in_run(), expected.loops.main_loop()->count());
    expect_alike(found.loops.main_loop()->mean_in_run(), expected.loops.main_loop()->mean_step());
    EXPECT_EQ(found.findings.size(), expected.findings.size());
    for (std::size_t i = 0; i < std::min(found.findings.size(), expected.findings.size()); ++i) {
      EXPECT_EQ(found.findings[i].cause, expected.findings[i].cause);
      EXPECT_EQ(found.findings[i].paid_once, expected.findings[i].paid_once);
      EXPECT_NEAR(found.findings[i].speedup() / expected.findings[i].speedup(), 1, 0.02);
      expect_alike(found.findings[i].calls, expected.findings[i].calls);
    }
    return found;
  }

  Scenario run;
  Host host{run};
  std::array<Int, 2> streams{run.stream(), run.stream()};

 private:
  TemporaryFolder folder_{std::filesystem::temp_directory_path() / "fold"};
  std::filesystem::path path_ = folder_.path() / "trace.sqlite";
};

TEST_F(Folding, WeighsEachKindOfStepByHowOftenItComes) {
  for (Int i = 0; i < kSteps; ++i) step(i < kSteps / 4 ? 160us : 100us);
  const Diagnosis diagnosis = expect_the_same_answers();
  ASSERT_THAT(diagnosis.findings, ElementsAre(HasCause("host-sync")));
  expect_alike(diagnosis.findings[0].gain.low, diagnose(load({})).findings[0].gain.low);
}

TEST_F(Folding, KeepsTheOneStepThatPausesAndTellsItsTimeInTheRun) {
  Time paused_until{};
  for (Int i = 0; i < kSteps; ++i) {
    if (i == 2777) host.work(500ms);
    if (i == 2777) paused_until = host.now;
    step();
  }
  const Diagnosis diagnosis = expect_the_same_answers();
  ASSERT_THAT(diagnosis.findings,
              ElementsAre(HasCause("host-sync"), IsFinding("host-work", 500ms)));
  const Remark& evidence = std::get<Remark>(diagnosis.findings[1].advice.evidence.front());
  EXPECT_EQ(std::get<CallFact>(evidence.operands.at(2)).start, paused_until.count());
}

TEST_F(Folding, ReadsASortOfCallThatCostsNothingAndComesOnce) {
  for (Int i = 0; i < kSteps; ++i) {
    if (i == 1234) host.call(CallKind::kFree, 1us, {.line = 77});
    step();
  }
  EXPECT_EQ(std::ranges::count(load(kInSmallPieces).calls, CallKind::kFree, &Call::kind), 1);
}

TEST_F(Folding, IsInDoubtWhereSuchCallsAreTooManyToRead) {
  for (Int i = 0; i < kSteps; ++i) {
    if (i % 100 == 50)
      host.call(CallKind::kEventRecord, 1us, {.stream = streams[0], .line = 100 + i});
    step();
  }
  const Diagnosis diagnosis = diagnose(load(kInSmallPieces));
  ASSERT_THAT(diagnosis.doubts, ElementsAre(HasDoubt("in none of the stretches")));
  EXPECT_TRUE(diagnosis.doubts[0].hides_faults);
}

TEST_F(Folding, CountsNothingTwiceWhereTheHostRunsAhead) {
  for (Int i = 0; i < kSteps; ++i) {
    for (Int k = 0; k < 10; ++k) host.launch(streams[0], {.length = 100us, .line = 10 + k});
    // It stays five steps ahead, as a full queue would keep it.
    host.now = std::max(host.now, host.free_at[streams[0]] - 5ms);
  }
  EXPECT_THAT(expect_the_same_answers().findings, IsEmpty());
}

TEST_F(Folding, LeavesARunWholeThatOneKernelSpans) {
  run.kernel(run.non_blocking_stream(), {.issued = 0us, .start = 5us, .length = 10s});
  host.work(10us);
  for (Int i = 0; i < kSteps; ++i) step();
  EXPECT_EQ(std::ssize(load(kInSmallPieces).ops), 10 * kSteps + 1);
}

TEST_F(Folding, ReadsOnlyTheWindowThatIsAskedFor) {
  for (Int i = 0; i < kSteps; ++i) step();
  const WindowRequest window{.from = Time(2s).count(), .to = Time(2100ms).count()};
  const Trace all = load({});
  const Trace part = load({.from = window.from, .to = window.to, .piece_operations = 400});
  EXPECT_LT(10 * part.ops.size(), all.ops.size());
  EXPECT_FALSE(part.fold);
  EXPECT_EQ(overlap_of(part, window).overlap.devices[0].busy,
            overlap_of(all, window).overlap.devices[0].busy);
  EXPECT_EQ(diagnose(part, window).combined.low, diagnose(all, window).combined.low);
}

}  // namespace
}  // namespace streamcheck

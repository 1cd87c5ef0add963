#include "src/report/words/words.h"
#include "tests/scenario.h"

namespace streamcheck {
namespace {

Diagnosis pause_between_kernels(Time first_length) {
  Scenario run;
  const Int stream = run.stream();
  run.kernel(stream, {.issued = 0us, .start = 5us, .length = first_length});
  run.kernel(stream,
             {.issued = 3ms, .start = std::max<Time>(3ms, first_length) + 7us, .length = 1ms});
  return diagnose(run.trace());
}

TEST(HostWork, LeavesTheGpuIdleAndItsGainIsAnUpperBound) {
  const Diagnosis diagnosis = pause_between_kernels(1ms);
  ASSERT_THAT(diagnosis.findings, ElementsAre(IsFinding("host-work", 2ms)));
  EXPECT_TRUE(diagnosis.findings[0].advice.upper_bound);
}

TEST(HostWork, IsHiddenBehindALongerKernel) {
  EXPECT_THAT(pause_between_kernels(4ms).findings, IsEmpty());
}

TEST(HostWork, TheRecordersOwnPauseIsNotThePrograms) {
  Scenario run;
  run.kernel(kNullStream, {.issued = 0us, .start = 5us, .length = 1ms});
  run.add(OverheadRow{
      .thread = 1, .start = 10'000, .duration = 2'980'000, .kind = OverheadKind::kRecorder});
  run.kernel(kNullStream, {.issued = 3ms, .start = 3005us, .length = 1ms});
  const Diagnosis diagnosis = diagnose(run.trace());
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  EXPECT_THAT(diagnosis.recorder_cost, IsAbout(2ms));
}

Diagnosis load_batches(const std::string& range) {
  Scenario run;
  Host host(run);
  for (Int step = 0; step < 20; ++step) {
    run.range(range, host.now, host.now + 3ms);
    host.work(3ms);
    host.copy(kNullStream, Direction::kUpload, {.length = 1us, .line = 5, .bytes = 4096});
    host.launch(kNullStream, {.length = 1ms});
    host.sync();
  }
  return diagnose(run.trace());
}

TEST(HostWork, IsBoundedByItsRemovalAndPredictedOnAnotherThread) {
  const Diagnosis diagnosis = load_batches("decode");
  ASSERT_THAT(diagnosis.findings.at(0), SpeedsUp("host-work", 4));
  EXPECT_NEAR(diagnosis.forecast.speedup(diagnosis.forecast.gain.low), 4.0 / 3, 0.1);
}

TEST(HostWork, NamesADataLoaderOnlyWhereOneRan) {
  EXPECT_THAT(load_batches("enumerate(DataLoader)").findings.at(0).advice.fix,
              HasSubstr("num_workers"));
  EXPECT_THAT(load_batches("decode").findings.at(0).advice.fix, Not(HasSubstr("num_workers")));
}

constexpr std::string_view kTorch = "/env/site-packages/torch/";
SourceLine in_torch(const std::string& function, const std::string& file) {
  return {function, std::string(kTorch) + file, 1};
}
const SourceLine kNextBatch = in_torch("_BaseDataLoaderIter.__next__", "utils/data/dataloader.py");
const SourceLine kFetch = in_torch("fetch", "utils/data/_utils/fetch.py");
const SourceLine kItem{"Photos.__getitem__", "data.py", 9};
const SourceLine kDecode{"decode_jpeg", "data.py", 3};

// Steps that each begin with `before`, and then wait for a kernel.
class Steps {
 public:
  explicit Steps(const std::function<void(Scenario&, Host&, Int step)>& before, Time kernel = 10ms,
                 Int count = 20) {
    Scenario run;
    Host host(run);
    run.add(SettingRow{0, kCoresSetting, "8"});
    for (Int step = 0; step < count; ++step) {
      before(run, host, step);
      host.launch(kNullStream, {.length = kernel, .line = 60});
      host.sync({}, 61);
    }
    trace_ = run.trace();
    std::ranges::copy_if(
        diagnose(trace_).findings, std::back_inserter(found),
        [](const Finding& one) { return one.cause == "host-work" && !one.paid_once; });
  }

  Int line(std::size_t finding) const {
    return trace_.sites[found.at(finding).sites.at(0).site].line;
  }
  std::string headline(std::size_t finding) const {
    return remark_text(found.at(finding).advice.headline);
  }

  std::vector<Finding> found;

 private:
  Trace trace_;
};

TEST(HostWork, NamesTheLineThatRanAndTheFunctionsBelowIt) {
  const Steps steps([](Scenario&, Host& host, Int) {
    host.work(30ms, {.line = 50, .inside = {kNextBatch, kFetch, kItem, kDecode}});
    host.work(10ms, {.line = 50, .inside = {kNextBatch, kFetch, kItem, {"resize", "data.py", 6}}});
  });
  ASSERT_THAT(steps.found, ElementsAre(SpeedsUp("host-work", 5)));
  EXPECT_EQ(steps.line(0), 50);
  EXPECT_EQ(steps.headline(0),
            "the GPU idled 40.0 ms a step while app.cu:50 waited for the DataLoader: 75% in "
            "`decode_jpeg`, 25% in `resize`");
  EXPECT_THAT(steps.found[0].advice.fix, HasSubstr("num_workers=7"));
  EXPECT_NEAR(steps.found[0].alone.speedup(steps.found[0].alone.gain.low), 5, 0.2);
}

TEST(HostWork, OnlyWhatTheGpuWaitedForCounts) {
  const Steps steps([](Scenario&, Host& host, Int) {
    host.launch(kNullStream, {.length = 30ms, .line = 40});
    host.work(30ms, {.line = 41, .inside = {{"hidden", "data.py", 1}}});
    host.work(10ms, {.line = 42, .inside = {{"exposed", "data.py", 2}}});
  });
  EXPECT_EQ(steps.line(0), 42);
  ASSERT_EQ(steps.found[0].host.size(), 1);
  EXPECT_EQ(steps.found[0].host[0].code.function, "exposed");
}

TEST(HostWork, TwoChoresInOneStretchAreEachPricedForTheirPart) {
  const Steps steps([](Scenario&, Host& host, Int) {
    host.work(20ms, {.line = 30, .inside = {in_torch("save", "serialization.py")}});
    host.work(10ms, {.line = 31, .state = HostState::kGc});
  });
  ASSERT_THAT(steps.found, ElementsAre(SpeedsUp("host-work", 2), SpeedsUp("host-work", 4.0 / 3)));
  EXPECT_THAT(steps.found[0].advice.fix, HasSubstr("async_save"));
  EXPECT_THAT(steps.found[1].advice.fix, HasSubstr("gc.freeze()"));
  EXPECT_EQ(steps.line(1), 31);
}

TEST(HostWork, StretchesShorterThanASampleAreJudgedTogether) {
  const Steps steps(
      [](Scenario&, Host& host, Int) { host.work(300us, {.line = 30, .inside = {kDecode}}); },
      400us, 200);
  ASSERT_THAT(steps.found, ElementsAre(SpeedsUp("host-work", 1.73)));
  EXPECT_EQ(steps.found[0].sites.size(), 1);
  EXPECT_EQ(steps.line(0), 30);
}

TEST(HostWork, CollectionsThatStrikeAnywhereAreOneFinding) {
  const Steps steps([](Scenario&, Host& host, Int step) {
    if (step % 4 == 1) host.work(20ms, {.line = 10 + step, .state = HostState::kGc});
  });
  ASSERT_THAT(steps.found, ElementsAre(SpeedsUp("host-work", 1.52)));
  EXPECT_EQ(steps.found[0].every, 4);
}

TEST(HostWork, ALibraryThatOnlyCallsTheUsersCodeIsNotTheChore) {
  const Steps steps([](Scenario&, Host& host, Int) {
    host.work(10ms,
              {.line = 30, .inside = {{"run", "/env/site-packages/wandb/agent.py", 1}, kDecode}});
  });
  EXPECT_THAT(steps.headline(0), HasSubstr("worked on the CPU"));
}

TEST(HostWork, AWaitInMpiMayGainNothing) {
  const Steps steps([](Scenario&, Host& host, Int) {
    host.work(10ms, {.line = 30, .inside = {{"Allreduce", "/env/site-packages/mpi4py/MPI.py", 1}}});
  });
  EXPECT_THAT(steps.headline(0), HasSubstr("waited in MPI"));
  EXPECT_EQ(steps.found[0].alone.gain.low, 0);
}

TEST(HostWork, AWaitForAnotherThreadSaysWhatThatDid) {
  const Steps steps([](Scenario& run, Host& host, Int) {
    run.sample(host.now, host.now + 10ms, {.line = 0, .inside = {kDecode}, .thread = 2});
    host.work(10ms, {.line = 30, .state = HostState::kLock});
  });
  EXPECT_THAT(steps.headline(0), HasSubstr("app.cu:30 waited for another thread"));
  EXPECT_THAT(evidence_text(steps.found[0].advice.evidence), HasSubstr("`decode_jpeg`"));
}

Steps with_workers(Int count, HostState state) {
  return Steps([&](Scenario& run, Host& host, Int) {
    for (Int worker = 0; worker < count; ++worker) {
      run.sample(host.now, host.now + 10ms,
                 {50, {kFetch, kItem, kDecode}, state, 100 + worker, {}, /*child=*/true});
    }
    host.work(10ms, {.line = 50, .inside = {kNextBatch}, .state = HostState::kBlocked});
  });
}

TEST(HostWork, TellsTooFewWorkersFromSlowOnes) {
  const Steps few = with_workers(1, HostState::kRunning);
  EXPECT_THAT(few.headline(0), HasSubstr("100% in `decode_jpeg`"));
  EXPECT_THAT(few.found[0].advice.fix, HasSubstr("too few"));
  EXPECT_THAT(with_workers(7, HostState::kRunning).found.at(0).advice.fix,
              HasSubstr("too slow, and there is no core"));
  EXPECT_THAT(with_workers(2, HostState::kIo).found.at(0).advice.fix, HasSubstr("storage"));
}

}  // namespace
}  // namespace streamcheck

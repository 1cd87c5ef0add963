#include "src/report/words/words.h"
#include "tests/scenario.h"

namespace streamcheck {
namespace {

class ExposedCommunication : public testing::Test {
 protected:
  void compute(Time length, std::vector<Int> writes = {}, Int line = 10, Int blocks = 50) {
    host.launch(math,
                {.length = length, .line = line, .blocks = blocks, .writes = std::move(writes)});
  }
  void follow(Int waiter, Int other) {
    host.call(CallKind::kEventRecord, 1us, {.stream = other, .event = other});
    host.call(CallKind::kStreamWait, 1us, {.stream = waiter, .event = other});
    host.free_at[waiter] = std::max(host.free_at[waiter], host.free_at[other]);
  }
  void all_reduce(Int stream, Time length, std::vector<Int> buffers = {}) {
    host.launch(stream, {.length = length,
                         .line = 20,
                         .name = "ncclDevKernel_AllReduce(Args)",
                         .writes = std::move(buffers)});
  }
  void chained(Time length, std::vector<Int> buffers = {}) {
    follow(network, math);
    all_reduce(network, length, std::move(buffers));
    follow(math, network);
  }
  template <class Step>
  std::vector<Finding> findings_of(Step step) {
    for (int i = 0; i < 10; ++i) {
      const Time start = host.now;
      step();
      host.sync();
      run.range("step", start, host.now);
    }
    trace = run.trace();
    return diagnose(trace, {.range = "step"}).findings;
  }
  static auto says(double factor, const std::string& words) {
    return ElementsAre(
        AllOf(SpeedsUp("exposed-communication", factor),
              testing::ResultOf([](const Finding& one) { return remark_text(one.advice.headline); },
                                HasSubstr(words))));
  }

  Scenario run;
  Host host{run};
  Int math = run.non_blocking_stream();
  Int network = run.non_blocking_stream();
  Trace trace;
};

TEST_F(ExposedCommunication, AProductAndItsSumTakeTurns) {
  EXPECT_THAT(findings_of([&] {
                compute(8ms);
                chained(8ms);
              }),
              says(16.0 / 10, "took turns"));
}

TEST_F(ExposedCommunication, CostsNothingBesideCompute) {
  EXPECT_THAT(findings_of([&] {
                compute(1ms);
                follow(network, math);
                all_reduce(network, 4ms);
                compute(8ms, {}, 11);
              }),
              IsEmpty());
}

TEST_F(ExposedCommunication, NothingCanHideALongTransfer) {
  const std::vector<Finding> findings = findings_of([&] {
    compute(1ms);
    chained(9ms);
  });
  ASSERT_THAT(findings, says(10 / 5.5, "no compute that could hide it"));
  EXPECT_TRUE(findings[0].advice.upper_bound);
}

TEST_F(ExposedCommunication, ManySmallOnesAreMerged) {
  EXPECT_THAT(findings_of([&] {
                for (int i = 0; i < 64; ++i) {
                  compute(60us);
                  chained(60us);
                }
              }),
              says(1.95, "640 all-reduces are small"));
}

TEST_F(ExposedCommunication, SmallOnesStayApartIfEachResultIsUsedAtOnce) {
  const Int activations = run.buffer();
  EXPECT_THAT(findings_of([&] {
                for (int i = 0; i < 64; ++i) {
                  compute(60us, {activations});
                  chained(60us, {activations});
                }
              }),
              says(1.55, "took turns"));
}

class EarlyWait : public ExposedCommunication, public testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(InItsOwnStreamOrAnother, EarlyWait, testing::Bool());

TEST_P(EarlyWait, MovesToTheFirstUse) {
  const Int gradient = run.buffer();
  const Int other = run.buffer();
  const std::vector<Finding> findings = findings_of([&] {
    compute(1ms, {gradient});
    if (GetParam()) {
      all_reduce(math, 4ms, {gradient});
      host.call(CallKind::kEventRecord, 1us, {.stream = math, .event = 1});
    } else {
      chained(4ms, {gradient});
    }
    compute(4ms, {other}, 11);
    compute(1ms, {gradient, other}, 12);
  });
  ASSERT_THAT(findings, says(10.0 / 6, "too early"));
  EXPECT_THAT(findings[0], HasSafety(Safety::kNeeded, "just before it needs the result"));
}

TEST_F(ExposedCommunication, ACollectiveFindsNoFreeSm) {
  EXPECT_THAT(findings_of([&] {
                compute(8ms, {}, 10, 16 * kWholeGpu);
                host.work(100us);
                host.free_at[network] = host.free_at[math];
                all_reduce(network, 4ms);
                follow(math, network);
              }),
              says(1.47, "no free SM"));
}

}  // namespace
}  // namespace streamcheck

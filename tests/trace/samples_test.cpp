// What samples add to the calls of a trace.

#include "tests/scenario.h"

namespace streamcheck {
namespace {

// Calls with this stack have only a framework's native frames.
void inside(Scenario& run, Int stack, std::string_view module, std::string_view function) {
  run.add(ModuleRow{0, stack, module});
  run.add(FrameRow{0, stack, 1, stack, 0});
  run.add(SymbolRow{0, stack, 0, 0, function});
}

TEST(Samples, EachBackwardPassGetsTheLineThatWaitsForIt) {
  constexpr Int kStack = 99;
  Scenario run;
  Host main(run, 1);
  Host autograd(run, 2);
  for (Int pass = 0; pass < 20; ++pass) {
    main.launch(kNullStream, {.length = 10us});
    autograd.now = main.now + 1ms;
    autograd.launch(kNullStream, {.length = 10us, .line = kStack});
    main.work(3ms, {.line = 20 + pass % 2,
                    .inside = {{"backward", "/env/site-packages/torch/autograd/__init__.py", 1}},
                    .state = HostState::kLock});
  }
  inside(run, kStack, "/env/site-packages/torch/lib/libtorch_cpu.so",
         "torch::autograd::Engine::thread_main()");
  const Trace trace = run.trace();
  std::vector<Int> lines;
  for (const Call& call : trace.calls) {
    if (const Site& site = trace.sites[trace.site_of(call)]; site.backward)
      lines.push_back(site.line);
  }
  ASSERT_EQ(lines.size(), 20);
  for (std::size_t pass = 0; pass < lines.size(); ++pass) EXPECT_EQ(lines[pass], 20 + pass % 2);
}

// The user's thread makes a batch, launches the step, and sleeps in `asleep_in`. A thread of JAX's
// uploads the batch, and downloads the result once it is there.
Trace wait_without_cuda(const std::string& asleep_in) {
  constexpr Int kStack = 99;
  Scenario run;
  Host main(run, 1);
  Host pool(run, 2);
  const Int results = run.non_blocking_stream();
  const SourceLine in_jax{"dispatch", "/env/site-packages/jax/_src/pjit.py", 1};
  for (Int step = 0; step < 20; ++step) {
    main.work(8ms, {.line = 42});
    pool.now = main.now + 100us;
    pool.copy(kNullStream, Direction::kUpload, {.length = 10us, .line = kStack});
    main.work(1200us, {.line = 44, .inside = {in_jax}});
    main.launch(kNullStream, {.length = 9ms, .line = 44});
    pool.now = main.now + 9100us;
    pool.copy(results, Direction::kDownload, {.length = 2us, .line = kStack + 1, .bytes = 4});
    main.work(9300us, {.line = 48, .inside = {{"wait", asleep_in, 1}}, .state = HostState::kLock});
  }
  for (const Int stack : {kStack, kStack + 1})
    inside(run, stack, "/env/site-packages/jax_plugins/xla_cuda_plugin.so", "");
  return run.trace();
}

TEST(Samples, AWaitInJaxIsASyncAtItsLine) {
  const Trace trace = wait_without_cuda("/env/site-packages/jax/_src/array.py");
  const Finding first = diagnose(trace).findings.at(0);
  ASSERT_THAT(first, SpeedsUp("host-sync", 18.5 / 9.4));
  EXPECT_EQ(trace.sites[first.sites.at(0).site].line, 48);
  EXPECT_THAT(first.advice.fix, HasSubstr("block_until_ready"));
  EXPECT_EQ(trace.sites[trace.site_of(*trace.calls.begin())].line, 44);
}

TEST(Samples, AnyOtherWaitThatEndsWithAKernelIsNone) {
  EXPECT_THAT(diagnose(wait_without_cuda("/usr/lib/python3.12/queue.py")).findings,
              Not(Contains(HasCause("host-sync"))));
}

TEST(Samples, ACycleOfFramesInADamagedFileEnds) {
  Scenario run;
  run.kernel(kNullStream, {.length = 1ms});
  run.add(SampleFrameRow{.frame = 1, .caller = 2, .function = "a", .file = "a.py"});
  run.add(SampleFrameRow{.frame = 2, .caller = 1, .function = "b", .file = "a.py"});
  run.add(SampleRow{.thread = 1, .frame = 2});
  EXPECT_FALSE(run.trace().profile.frames[FrameId(0)].caller);
}

}  // namespace
}  // namespace streamcheck

#include "src/report/words/words.h"
#include "tests/scenario.h"

namespace streamcheck {
namespace {

class Race : public testing::Test {
 protected:
  std::vector<Sureness> races() const {
    const Trace trace = run.trace();
    std::vector<Sureness> found;
    for (const Conflict& race : find_races(model_of(trace))) found.push_back(race.sureness);
    return found;
  }
  void write(Int stream) {
    host.launch(stream, {.length = 1ms, .line = 10, .reads = {input}, .writes = {shared}});
  }
  void read(Int stream) {
    host.launch(stream, {.length = 1ms, .line = 11, .reads = {shared}, .writes = {output}});
  }

  Scenario run;
  Host host{run};
  Int one = run.non_blocking_stream();
  Int other = run.non_blocking_stream();
  Int input = run.buffer();
  Int shared = run.buffer(64 * kMiB, MemoryKind::kDevice, 41);
  Int output = run.buffer();
};

TEST_F(Race, NamesTheBufferAndBothLinesEvenIfTheTimingWasLucky) {
  write(one);
  host.work(5ms);
  read(other);
  const Trace trace = run.trace();
  const std::vector<Conflict> found = find_races(model_of(trace));
  ASSERT_EQ(found.size(), 1);
  EXPECT_THAT(conflict_text(found[0]),
              testing::ContainsRegex("app.cu:10 writes the 64 MiB buffer from app.cu:41, and then "
                                     ".* at app.cu:11 reads it. That is likely"));
}

TEST_F(Race, IsCertainBetweenCopies) {
  const Int pinned = run.buffer(32 * kMiB, MemoryKind::kPinned);
  host.copy(one, Direction::kUpload, {.length = 1ms, .reads = {pinned}, .writes = {shared}});
  host.copy(other, Direction::kDownload,
            {.length = 1ms, .reads = {shared + kMiB}, .writes = {pinned + 16 * kMiB}});
  EXPECT_THAT(races(), ElementsAre(Sureness::kCertain));
}

TEST_F(Race, IsOnlyPossibleWhereNoPointerIsConst) {
  host.launch(one, {.length = 1ms, .writes = {shared, input}});
  host.launch(other, {.length = 1ms, .writes = {shared, output}});
  EXPECT_THAT(races(), ElementsAre(Sureness::kPossible));
}

TEST_F(Race, IsOnlyPossibleBetweenLaunchesOfOneKernelThatShareAnOutput) {
  write(one);
  write(other);
  EXPECT_THAT(races(), ElementsAre(Sureness::kPossible));
}

TEST_F(Race, APageableSourceIsFreeOnceItsCallHasReturned) {
  const Int pageable = run.buffer(4096, MemoryKind::kPageable);
  GpuWork copy{.length = 5us,
               .bytes = 4096,
               .memory = MemoryKind::kPageable,
               .reads = {pageable},
               .writes = {input}};
  host.copy(one, Direction::kUpload, copy);
  copy.reads = {output};
  copy.writes = {pageable};
  host.copy(other, Direction::kDownload, copy);
  EXPECT_THAT(races(), IsEmpty());
}

TEST_F(Race, NeedsAWriter) {
  read(one);
  host.launch(other, {.length = 1ms, .reads = {shared}, .writes = {input}});
  EXPECT_THAT(races(), IsEmpty());
}

TEST_F(Race, SlicesOfOneAllocationAreNone) {
  const Int pinned = run.buffer(64 * kMiB, MemoryKind::kPinned);
  for (Int i = 0; i < 4; ++i) {
    const Int stream = i % 2 == 0 ? one : other;
    const Int at = i * 16 * kMiB;
    host.copy(stream, Direction::kUpload,
              {.length = 1ms, .reads = {pinned + at}, .writes = {shared + at}});
    host.launch(stream, {.length = 1ms, .reads = {input}, .writes = {shared + at}});
  }
  EXPECT_THAT(races(), IsEmpty());
}

TEST_F(Race, AQueryThatFoundTheStreamFinishedIsAnOrder) {
  write(one);
  host.work(5ms);
  host.call(CallKind::kStreamQuery, 1us, {.stream = one});
  read(other);
  EXPECT_THAT(races(), IsEmpty());
}

TEST_F(Race, AQueryThatFoundItBusyIsNone) {
  write(one);
  host.call(CallKind::kStreamQuery, 1us, {.stream = one, .result = kNotReady});
  read(other);
  EXPECT_THAT(races(), ElementsAre(Sureness::kLikely));
}

TEST_F(Race, AnotherThreadsSyncIsAnOrder) {
  write(one);
  host.sync(one);
  Host consumer(run, 2);
  consumer.now = host.now + 5ms;
  consumer.launch(other, {.length = 1ms, .reads = {shared}, .writes = {output}});
  EXPECT_THAT(races(), IsEmpty());
}

TEST_F(Race, AHostFunctionThatHasRunIsAnOrder) {
  write(one);
  host.call(CallKind::kHostFunction, 1us, {.stream = one});
  host.work(5ms);
  read(other);
  EXPECT_THAT(races(), IsEmpty());
  host.call(CallKind::kHostFunction, 1us, {.stream = other});
  write(one);
  EXPECT_THAT(races(), ElementsAre(Sureness::kLikely)) << "this one cannot have run yet";
}

TEST_F(Race, ALibraryDoesNotWaitForItsOwnClearing) {
  run.through(5, "/libcublas.so.13", "cublasCreate_v2");
  run.memset(one, {.start = 5us, .length = 2us, .line = 5, .writes = {shared}});
  host.work(5ms);
  read(other);
  EXPECT_THAT(races(), IsEmpty());
  run.memset(one, {.issued = 1ms, .start = 1005us, .length = 2us, .writes = {shared}});
  EXPECT_THAT(races(), ElementsAre(Sureness::kLikely)) << "the program itself has to";
}

TEST_F(Race, TheHostRefillsAPinnedBufferThatItHasNotWaitedFor) {
  const Int pinned = run.buffer(16 * kMiB, MemoryKind::kPinned);
  for (Int step = 0; step < 3; ++step) {
    host.copy(one, Direction::kUpload,
              {.length = 1ms, .reads = {pinned}, .writes = {shared}, .hash = step});
    read(one);
  }
  EXPECT_THAT(races(), ElementsAre(Sureness::kCertain));
}

TEST_F(Race, AnAllocatorThatAsksAboutSeveralEventsHasWaitedForTheLast) {
  const Int pinned = run.buffer(16 * kMiB, MemoryKind::kPinned);
  const Time first_query = host.now;
  host.work(1ms);
  host.copy(one, Direction::kUpload,
            {.length = 1ms, .reads = {pinned}, .writes = {shared}, .hash = 1});
  host.call(CallKind::kEventRecord, 2us, {.stream = one, .event = 5});
  host.work(2ms);
  run.call(CallKind::kEventQuery,
           {.at = first_query, .until = host.now, .event = 5, .thread = 2, .repeats = 8});
  host.work(1ms);
  host.copy(one, Direction::kUpload,
            {.length = 1ms, .reads = {pinned}, .writes = {shared}, .hash = 2});
  host.call(CallKind::kEventRecord, 2us, {.stream = one, .event = 5});
  EXPECT_THAT(races(), IsEmpty());
}

TEST_F(Race, TheHostReadsAResultThatItHasNotWaitedFor) {
  const Int pinned = run.buffer(4, MemoryKind::kPinned);
  run.watch(pinned, 0us, WatchEvent::kBegan);
  for (Int step = 0; step < 3; ++step) {
    write(one);
    host.copy(one, Direction::kDownload,
              {.length = 1us, .bytes = 4, .reads = {shared}, .writes = {pinned}});
    run.watch(pinned, host.now, WatchEvent::kEarly);
  }
  host.sync();
  EXPECT_THAT(races(), ElementsAre(Sureness::kCertain));
  run.add(AllocationRow{0, 0, pinned + 512, 4, MemoryKind::kPinned});
  EXPECT_THAT(races(), IsEmpty()) << "the touch may be of its neighbour";
}

}  // namespace
}  // namespace streamcheck

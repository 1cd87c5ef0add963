#pragma once

// A recording written by hand, as the story of a program: what it issued when, and when that ran.

#include <gmock/gmock.h>

#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "analyzer/analyze.h"
#include "trace/import/load.h"

namespace streamcheck {

using namespace std::chrono_literals;
using Time = std::chrono::nanoseconds;

template <class... Rows>
std::variant<Rows...> one_of(std::tuple<Rows...>);
using AnyRow = decltype(one_of(AllRows{}));

inline constexpr Int kNullStream = 7;
inline constexpr Int kMiB = Int{1} << 20;
// The scenario's GPU has 100 SMs, which this many blocks fill.
inline constexpr Int kWholeGpu = 3200;

struct GpuWork {
  Time issued{};
  Time start{};
  Time length{};
  std::optional<Time> returned{};  // by default, 3 us after it was issued
  Int thread = 1;
  Int line = 1;
  std::string_view api{};
  MaybeInt channel{};  // by default, one for each stream
  // Of kernels.
  std::string name = "compute";
  Int blocks = 1;
  Int local_pool = 0;
  // Of copies.
  Int bytes = 16 * kMiB;
  MemoryKind memory = MemoryKind::kPinned;
  bool blocking = false;
  // Addresses. A kernel's signature gets a const pointer for each that it reads.
  std::vector<Int> reads{};
  std::vector<Int> writes{};
  MaybeInt hash{};  // of a copy's bytes
};

struct TimedCall {
  Time at{};
  std::optional<Time> until{};  // by default, 2 us later
  MaybeInt stream{};
  MaybeInt event{};
  Int thread = 1;
  Int line = 2;
  Int repeats = 1;
  Int result = 0;
  std::string_view api{};  // by default, the kind's own name
};

// What a thread was seen doing.
struct Doing {
  Int line = 1;                      // of `main`; 0 for a thread that runs none
  std::vector<SourceLine> inside{};  // Python's frames below that, the outermost first
  HostState state = HostState::kRunning;
  Int thread = 1;
  MaybeInt holder{};
  bool child = false;
};

class Scenario {
 public:
  explicit Scenario(Int copy_engines = 2);
  Scenario(const Scenario&) = delete;
  Scenario& operator=(const Scenario&) = delete;

  Int stream(StreamKind kind = StreamKind::kBlocking, Int priority = 0);
  Int non_blocking_stream() { return stream(StreamKind::kNonBlocking); }
  // What follows happens in this process, on the same GPU.
  void in_process(Int process);

  // Returns its address. From the first one on, the recording has addresses.
  Int buffer(Int bytes = 16 * kMiB, MemoryKind memory = MemoryKind::kDevice, Int line = 90);
  // As `run --data` would see the host's use of a pinned buffer.
  void watch(Int buffer, Time time, WatchEvent event);

  void kernel(Int stream, const GpuWork& work);
  void upload(Int stream, const GpuWork& work) { copy(stream, work, Direction::kUpload); }
  void download(Int stream, const GpuWork& work) { copy(stream, work, Direction::kDownload); }
  void copy(Int stream, const GpuWork& work, Direction direction);
  void memset(Int stream, const GpuWork& work);
  void call(CallKind kind, const TimedCall& call);
  // A kernel that the last call launched as a node of a graph.
  void graph_node(Int node, Int stream, const GpuWork& work);
  // The calls of this line go through a library's function.
  void through(Int line, std::string_view module, std::string_view function);
  void range(const std::string& name, Time start, Time end);
  // A sample for each millisecond of the clock that lies in [start, end).
  void sample(Time start, Time end, const Doing& doing);
  void add(const AnyRow& row) { rows.push_back(row); }

  Trace trace() const;

  std::vector<AnyRow> rows;
  Evidence evidence = recorder_evidence();

 private:
  void note_line(Int line);
  MaybeInt operands(const GpuWork& work, bool of_kernel);
  void issue(CallKind kind, const GpuWork& work);
  WorkRow work_row(Int stream, const GpuWork& work) const;
  Int shape(const GpuWork& work);

  Int copy_engines_;
  Int process_ = 0;
  Int correlation_ = 0;
  Int sampled_frames_ = 0;
  Int last_stream_ = kNullStream;
  std::map<std::tuple<std::vector<Int>, std::vector<Int>, Int>, Int> operands_;
  std::set<Int> nodes_;
  std::map<Int, Int> buffers_;  // sizes, by address
  std::map<std::tuple<Int, std::string, Int, Int>, Int> shapes_;
  std::map<std::pair<Int, Int>, bool> lines_;
  std::map<std::string_view, Int> apis_;
  std::deque<std::string> names_;
};

// A thread of a scenario that works out the times itself, from the order of each stream and its own
// waits. Kernels never wait for room. It is for long stories, such as loops.
class Host {
 public:
  explicit Host(Scenario& run, Int thread = 1) : run_(run), thread_(thread) {}

  void work(Time length) { now += length; }
  void work(Time length, Doing doing) {
    doing.thread = thread_;
    run_.sample(now, now + length, doing);
    now += length;
  }
  // `issued` and `start` are filled in.
  void launch(Int stream, GpuWork work) { run_.kernel(stream, placed(stream, std::move(work))); }
  void copy(Int stream, Direction direction, GpuWork work) {
    run_.copy(stream, placed(stream, std::move(work)), direction);
  }
  void call(CallKind kind, Time length, TimedCall call = {});
  // With no stream, for the device.
  void sync(MaybeInt stream = {}, Int line = 2);
  // Four bytes and a sync, as `.item()` does.
  void read_back(Int stream, Int line = 3);

  Time now{};
  std::map<Int, Time> free_at;  // by stream

 private:
  GpuWork placed(Int stream, GpuWork work);

  Scenario& run_;
  Int thread_;
};

// The parts of analyze()'s result.
Analysis overlap_of(const Trace& trace, const WindowRequest& window = {});
Model model_of(const Trace& trace);
Diagnosis diagnose(const Trace& trace, const WindowRequest& window = {});

// NOLINTBEGIN(readability-identifier-naming): GoogleTest's conventions

// Gains are worked out without the few microseconds between one operation and the next, so
// these allow 2% or 60 us. IsFinding compares the low estimate.
testing::Matcher<Ns> IsAbout(Time time);
testing::Matcher<const Finding&> IsFinding(std::string_view cause, Time gain);
testing::Matcher<const Finding&> HasCause(std::string_view cause);
// Within 5%.
testing::Matcher<const Finding&> SpeedsUp(std::string_view cause, double factor);
// And its fix has these words.
testing::Matcher<const Finding&> HasSafety(Safety safety, const std::string& words = "");
testing::Matcher<const Doubt&> HasDoubt(const std::string& words);
void PrintTo(const Finding& finding, std::ostream* out);

// NOLINTEND(readability-identifier-naming)

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

}  // namespace streamcheck

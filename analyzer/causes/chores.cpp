// The advice of host-work, for each thing that the host can be doing.

#include <algorithm>
#include <cmath>
#include <map>

#include "analyzer/causes/patterns.h"
#include "base/statistics.h"

namespace streamcheck {
namespace {

struct Wording {
  std::string doing;
  std::string fix;
  std::string check = "the gain is an upper bound: it takes that host time to be gone altogether";
};

std::string names_text(const std::vector<HostShare>& shares, double least) {
  std::vector<std::string> parts;
  for (const HostShare& one : shares | std::views::take(2)) {
    if (one.stack.empty() || one.share < least) continue;
    parts.push_back(fmt::format("{:.0f}% in `{}`", 100 * one.share, one.stack.back()));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

class Adviser {
 public:
  explicit Adviser(const Case& found)
      : found_(found),
        model_(found.model),
        program_(model_.program),
        trace_(model_.trace()),
        calibration_(model_.calibration()),
        chore_(found.suspect().chore),
        own_(model_),
        others_(model_),
        workers_(model_) {
    // Several threads can wait through one stretch.
    Ns reached = 0;
    for (const Suspect& suspect : found.suspects) {
      if (!found.counts(suspect)) continue;
      const Stretch gap = gap_of(program_, suspect.call);
      const HostCall& call = program_.calls[suspect.call];
      const Stretch fresh{std::clamp(reached, gap.from, gap.to), gap.to};
      const double weight = program_.weight(suspect.call);
      if (suspect.cost > 0) exposed_ += std::llround(weight);
      const Ns idle = std::min(suspect.cost, idle_time(model_, call, fresh.from, fresh.to));
      idle_ += idle;
      idle_in_run_ += scaled(idle, weight);
      reached = std::max(reached, gap.to);
      look_at(call, fresh);
    }
    std::ranges::sort(waits_, {}, &Stretch::to);
    for (const ThreadId id : trace_.threads.ids()) look_at_other(id);
  }

  Advice run() && {
    advice_.host = own_.shares();
    Wording words = wording();
    const SiteId site = found_.suspect().site;
    const bool anywhere = !site || chore_ == Chore::kNoCore;
    const bool is_state = chore_ >= Chore::kGc && chore_ < Chore::kOther;
    const std::string parts = names_text(workers_.total() > 0 ? workers_.shares() : advice_.host,
                                         calibration_.sampled_share);
    const Loop* loop = found_.loop;
    const bool per_step = loop != nullptr && loop->count() > 1 && loop->is_steady(found_.worst);
    advice_.headline = {
        "the GPU idled {}{} while {} {}{}",
        {duration_text(idle_in_run_ / (per_step ? loop->steady_in_run() : 1)),
         per_step ? " a step" : "", anywhere ? "the program" : line_name(trace_.sites[site]),
         words.doing, parts.empty() || is_state ? "" : ": " + parts}};
    add_stretch();
    advice_.fix = std::move(words.fix);
    advice_.check = std::move(words.check);
    advice_.upper_bound = true;
    return std::move(advice_);
  }

 private:
  void look_at(const HostCall& call, Stretch gap) {
    const Profile& profile = trace_.profile;
    for_each_glimpse(model_, call, call.thread, gap, [&](const Glimpse& seen) {
      const Chore chore = chore_of(profile, seen.sample);
      if (family_of(chore) != chore_ || seen.idle == 0) return;
      own_.add(seen.sample.frame, seen.sample.state, {}, seen.idle);
      chores_[chore] += seen.idle;
      if (!is_waiting(seen.sample.state)) return;
      const Stretch wait{std::max(gap.from, seen.sample.start - seen.sample.weight),
                         std::min(gap.to, seen.sample.end)};
      waited_ += wait.to - wait.from;
      waits_.push_back(wait);
    });
  }

  void look_at_other(ThreadId id) {
    const HostCall& call = found_.call();
    const Thread& thread = trace_.threads[id];
    const std::vector<Sample>& samples = program_.samples[id];
    if (id == call.thread || thread.process != trace_.threads[call.thread].process ||
        thread.serves || (thread.child && chore_ != Chore::kLoading) || samples.empty())
      return;
    for (auto wait = std::ranges::lower_bound(waits_, samples.front().start, {}, &Stretch::to);
         wait != waits_.end() && wait->from <= samples.back().end; ++wait) {
      for_each_glimpse(model_, call, id, *wait, [&](const Glimpse& seen) {
        const HostState state = seen.sample.state;
        if (state >= HostState::kBlocked ||
            (!thread.child && !line_of(trace_.profile, seen.sample)))
          return;
        (thread.child ? workers_ : others_).add(seen.sample.frame, state, {}, seen.weight);
        if (thread.child) worker_times_[id] += seen.weight;
      });
    }
  }

  void add_stretch() {
    const HostCall& call = found_.call();
    std::vector<Fact> facts{
        Remark{"{} lasted {}, and ended with {} at {}.",
               {exposed_ > 1 ? "One of " + count_text(exposed_, "such stretch", "such stretches")
                             : "That stretch",
                duration_text(call.gap), call_fact(model_, found_.worst),
                moment_text(call.start, call.gap)}}};
    const Site* before = call.previous && !call.handed_off
                             ? site_of(model_, program_.calls[call.previous])
                             : nullptr;
    if (!found_.suspect().site && before != nullptr && !before->file.empty()) {
      facts.emplace_back(Remark{"The line shown is that call's: the work lies between {} and it.",
                                {line_name(*before)}});
      if (process().setting(kSamplesSetting) == kWithoutPerf) {
        facts.emplace_back(
            Remark{"A running thread's native stack needs perf_event_open, which this system "
                   "forbids; `sysctl kernel.perf_event_paranoid=2` allows it."});
      }
    }
    advice_.evidence.insert(advice_.evidence.begin(), facts.begin(), facts.end());
  }

  const Process& process() const {
    return trace_.processes[trace_.threads[found_.call().thread].process];
  }
  Int cores() const { return process().cores; }
  Int room() const { return program_.room_for_workers(found_.call().thread); }
  std::string own_or(Remedy remedy, std::string_view otherwise) const {
    const std::string_view own = own_.own_words(remedy);
    return std::string(own.empty() ? otherwise : own);
  }
  bool mostly(const Activity& activity, HostState state) const {
    return 2 * activity.time_in([&](HostState one) { return one == state; }) > activity.total();
  }

  // How many times as fast batches have to come, for the loop not to wait.
  double shortfall() const {
    const Ns length =
        found_.loop != nullptr ? found_.loop->until - found_.loop->from : program_.length;
    return share(length, std::max<Ns>(1, length - idle_));
  }
  std::string with_workers(double needed) const {
    const Int most = cores() > 0 ? room() : calibration_.most_workers;
    // Twice as many, since samples differ and workers have costs of their own.
    const Int count = std::min(most, static_cast<Int>(2 * needed) + 1);
    return fmt::format(
        fmt::runtime(own_or(Remedy::kLoadInWorkers, "give the loader num_workers={}")), count);
  }

  Wording on_loader() {
    constexpr std::string_view kDoing = "waited for the DataLoader";
    constexpr std::string_view kCheaper =
        "make each sample cheaper: store it decoded and resized, or decode and augment on the GPU";
    Wording words{std::string(kDoing),
                  {},
                  "workers are processes: the dataset must not use CUDA, and draws other random "
                  "numbers there. The gain takes the loader to keep up"};
    const auto part = [&](Chore chore) { return share(chores_[chore], own_.total()); };
    if (part(Chore::kLoading) >= calibration_.busy_worker) {
      advice_.evidence.emplace_back(
          Remark{"It has no workers: this thread makes each batch itself."});
      words.fix = cores() == 1 ? std::string(kCheaper) : with_workers(shortfall());
      return words;
    }
    if (part(Chore::kLoaderStart) >= calibration_.busy_worker) {
      words.fix = own_or(Remedy::kKeepWorkers, "keep its workers from one epoch to the next");
      return words;
    }
    const Int count = std::ranges::count_if(worker_times_, [&](const auto& worker) {
      return share(worker.second, waited_) >= calibration_.busy_worker;
    });
    if (count == 0) {
      words.fix = "raise num_workers while there are free cores; if that gains nothing, " +
                  std::string(kCheaper);
      return words;
    }
    const bool waits_for_storage = mostly(workers_, HostState::kIo);
    const bool has_room = count < room();
    advice_.evidence.emplace_back(Remark{
        "Meanwhile {} {}, with {} to run on.",
        {count_text(count, "worker was", "workers were"),
         waits_for_storage ? "mostly waiting for storage" : "busy", count_text(cores(), "core")}});
    if (waits_for_storage) {
      words.fix =
          "the storage is too slow: copy the data to a local disk, pack it into large files, or "
          "raise num_workers";
    } else if (has_room) {
      words.fix =
          "the workers are too few: " + with_workers(static_cast<double>(count) * shortfall());
    } else {
      words.fix =
          "the workers are too slow, and there is no core for more: " + std::string(kCheaper);
    }
    return words;
  }

  Wording on_other_work() {
    if (own_.total() == 0 || !found_.suspect().site) {
      return {"made no CUDA call",
              "speed up the code before this call, move it to another thread, or issue GPU work "
              "ahead of it"};
    }
    if (2 * own_.time_in(is_waiting) <= own_.total())
      return {
          "worked on the CPU",
          "speed that code up, do it a step ahead in another thread, or issue GPU work before it"};
    if (const std::vector<HostShare> meanwhile = others_.shares(); !meanwhile.empty()) {
      const SourceLine& code = meanwhile[0].code;
      advice_.evidence.emplace_back(Remark{
          "Meanwhile other threads spent {} of their time in `{}`, at {}.",
          {fmt::format("{:.0f}%", 100 * meanwhile[0].share), code.function,
           line_name({.function = meanwhile[0].module, .file = code.file, .line = code.line})}});
    }
    return {mostly(own_, HostState::kLock) ? "waited for another thread"
                                           : "waited for another thread or process",
            "speed up what it waits for, or let that run further ahead; or issue GPU work before "
            "waiting"};
  }

  Wording wording() {
    switch (chore_) {
      case Chore::kLoading: return on_loader();
      case Chore::kGc:
        return {"collected garbage",
                "call gc.freeze() once the long-lived objects are made, so that collections skip "
                "them; or gc.disable(), and collect only between epochs",
                "garbage with cycles, GPU tensors in it included, stays until the next collection"};
      case Chore::kCompiling:
        return {
            "compiled code",
            own_or(Remedy::kCompileOnce, "compile each variant once, before the loop, and keep it"),
            "the gain takes no compiling to be left in this part of the run"};
      case Chore::kCheckpoint:
        return {"saved a checkpoint",
                own_or(Remedy::kCheckpointAside,
                       "copy the state to the host, and write that copy in another thread"),
                "wait for one write to end before the next begins, and before the program does"};
      case Chore::kLogging:
        return {
            "was logging",
            "log less often, or hand the values to another thread that formats and writes them"};
      case Chore::kFileIo:
        return {
            "was reading or writing",
            "read a step ahead, or write a step behind, in another thread with a buffer of its own",
            "the buffer must not be used again until that thread is done with it"};
      case Chore::kMpi:
        return {
            "waited in MPI",
            "start the exchange with MPI_Isend, MPI_Irecv or MPI_Iallreduce, issue the GPU work "
            "that does not need it, and only then wait",
            "the gain is an upper bound. If the wait is for a slower rank, only that rank can "
            "shorten it"};
      case Chore::kNoCore:
        if (cores() > 0)
          advice_.evidence.emplace_back(Remark{"It may run on {}.", {count_text(cores(), "core")}});
        return {"was ready to run, but had no core",
                "give the job more cores (Slurm's --cpus-per-task, a container's CPU limit, the "
                "launcher's binding), or run fewer threads and workers beside it (OMP_NUM_THREADS)",
                "other programs on the machine may be taking the cores"};
      case Chore::kSleep:
        return {"slept",
                "drop the sleep, and wait for what it was meant to wait for; or issue GPU work "
                "before sleeping"};
      default: return on_other_work();
    }
  }

  const Case& found_;
  const Model& model_;
  const Program& program_;
  const Trace& trace_;
  const Calibration& calibration_;
  Chore chore_;
  Advice advice_;
  Ns idle_ = 0;
  Ns idle_in_run_ = 0;  // with what a folded trace leaves out
  Int exposed_ = 0;
  std::map<Chore, Ns> chores_;
  Activity own_;
  // While the thread waited.
  std::vector<Stretch> waits_;
  Ns waited_ = 0;
  Activity others_;
  Activity workers_;
  std::map<ThreadId, Ns> worker_times_;
};

}  // namespace

Advice advise_on_chore(const Case& found) { return Adviser(found).run(); }

}  // namespace streamcheck

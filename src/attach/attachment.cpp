#include "src/attach/attachment.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "src/attach/inject.h"
#include "src/launch/installation.h"
#include "src/terminal/log.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Loading CUPTI takes about a second, and closing a window waits up to two for the GPU.
constexpr auto kAnswerTime = 20s;
constexpr auto kTick = 5ms;
constexpr auto kSearchPeriod = 500ms;

volatile std::sig_atomic_t interrupted = 0;

// False if the time passed first.
template <class Done>
bool wait_for(Clock::duration time, Done done) {
  for (const auto deadline = Clock::now() + time; !done(); std::this_thread::sleep_for(kTick)) {
    if (Clock::now() >= deadline) return false;
  }
  return true;
}

const Target& accessible(const Target& target) {
  if (!target.alive()) throw Error("there is no " + target.name());
  if (geteuid() != 0 && target.user() != geteuid())
    throw Error(target.name() + " belongs to another user", "attach as that user, or as root");
  if (target.read("maps").empty()) {
    throw Error("the system does not let us look into " + target.name(),
                "it has changed its user or made itself undumpable; attach as root");
  }
  return target;
}

// Throws unless our library can be loaded into it.
void check_unprepared(const Target& target, const fs::path& library) {
  if (const auto injected = target.variable("CUDA_INJECTION64_PATH");
      injected && !injected->empty()) {
    if (injected->find("libstreamcheck") == std::string::npos)
      throw Error(target.name() + " runs under another tool: " + *injected,
                  "only one tool can record a program");
    if (target.variable(kArmedVariable).value_or("0") == "0")
      throw Error(target.name() + " is being recorded already");
    throw Error(target.name() + " is armed, but has not started CUDA yet", "try again when it has");
  }
  const AsUserOf user(target.user(), target.group());
  std::error_code missing;
  if (euidaccess(library.c_str(), R_OK) != 0 ||
      !equivalent(library, target.proc("root") / library.relative_path(), missing)) {
    throw Error(target.name() + " cannot see " + library.string(),
                "install streamcheck where its user may read it; if it is in a container, attach "
                "from inside that");
  }
}

}  // namespace

Attachment::Attachment(const Target& target, bool armed_only)
    : target_(accessible(target)),
      user_(target.user()),
      group_(target.group()),
      library_(recorder_library()) {
  for (const Target& member : target.family()) {
    if (!is_same_user(member)) continue;
    if (auto remote = Remote::find(member)) {
      remotes_.push_back(std::move(remote));
    } else if (!armed_only && member.has_loaded("libcuda.so")) {
      unprepared_.push_back(member);
    }
  }
  // A launcher often has the driver loaded and never starts it.
  if (!remotes_.empty())
    std::erase_if(unprepared_,
                  [](const Target& member) { return member.variable(kArmedVariable).has_value(); });
  for (const Target& member : unprepared_) check_unprepared(member, library_);
  if (remotes_.empty() && armed_only)
    throw Error(target.name() + " has not started CUDA armed, and nor have its children",
                "start it with `streamcheck run --armed`");
  if (remotes_.empty() && unprepared_.empty())
    throw Error(target.name() + " does not use CUDA, and nor do its children",
                "nvidia-smi lists the processes that do");
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    std::signal(signal, [](int) { interrupted = 1; });
}

void Attachment::load_recorders() {
  for (const Target& member : unprepared_) {
    // An `attach` that was interrupted may have got this far.
    if (!member.has_loaded(library_.filename().string()))
      load_library_into(member, library_.parent_path().string() + std::string(kUnpreparedMark) +
                                    library_.filename().string());
    std::unique_ptr<Remote> remote;
    wait_for(kAnswerTime, [&] {
      return (remote = Remote::find(member)) || !member.alive() || interrupted != 0;
    });
    if (!remote && interrupted != 0) return;
    if (!remote)
      throw Error(member.name() + " did not load the recorder",
                  "its C library may be older than the one that streamcheck was built for");
    remotes_.push_back(std::move(remote));
  }
}

void Attachment::record(const std::string& pattern, Ns duration) {
  for (const auto& remote : remotes_) remote->open(pattern);
  wait_for(kAnswerTime, [&] {
    return keep_open() || std::ranges::all_of(remotes_, [](const auto& remote) {
             return remote->answered() || !remote->target().alive();
           });
  });
  for (const auto& remote : remotes_) {
    if (const std::string error = remote->error(); !error.empty())
      throw Error(remote->target().name() + " cannot record: " + error,
                  error.starts_with("cannot create ")
                      ? "it writes the trace itself, so -o must name a folder that it can write to"
                      : "");
  }
  log_info(fmt::format("recording {} for {}; Ctrl-C ends it sooner",
                       count_text(std::ssize(remotes_), "process", "processes"),
                       duration_text(duration)));
  auto next_search = Clock::now() + kSearchPeriod;
  wait_for(std::chrono::nanoseconds(duration), [&] {
    if (Clock::now() > next_search) {
      add_armed_children(pattern);
      next_search = Clock::now() + kSearchPeriod;
    }
    return keep_open();
  });
  for (const auto& remote : remotes_) remote->close();
  wait_for(kAnswerTime, [&] {
    return std::ranges::all_of(remotes_, [](const auto& remote) {
      return (remote->answered() && !remote->recording()) || !remote->target().alive();
    });
  });
}

bool Attachment::is_same_user(const Target& member) const try {
  return member.user() == user_;
} catch (const Error&) {
  return false;  // it has just ended
}

bool Attachment::keep_open() const {
  for (const auto& remote : remotes_) remote->keep_open();
  return interrupted != 0 ||
         (!target_.alive() && std::ranges::none_of(remotes_, [](const auto& remote) {
           return remote->target().alive();
         }));
}

void Attachment::add_armed_children(const std::string& pattern) {
  for (const Target& member : target_.family()) {
    const bool known = std::ranges::any_of(
        remotes_, [&](const auto& remote) { return remote->target().pid() == member.pid(); });
    try {
      if (auto remote = !known && is_same_user(member) ? Remote::find(member) : nullptr)
        remotes_.emplace_back(std::move(remote))->open(pattern);
    } catch (const Error& error) {
      log_debug(error.what());
    }
  }
}

}  // namespace streamcheck

#include "src/launch/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <ranges>
#include <sstream>
#include <system_error>

#include "base/system.h"

namespace streamcheck {
namespace {

constexpr std::array kPassedOn{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
constexpr int kNotFound = 127;
constexpr int kNotExecutable = 126;
constexpr int kKilledBySignal = 128;

// The terminal sends Ctrl-C and Ctrl-\ to the whole group, so the program has those already. A
// second SIGINT would cut short its handling of the first.
bool program_has_it(const siginfo_t& signal, pid_t program) {
  const bool from_keyboard =
      signal.si_code == SI_KERNEL && (signal.si_signo == SIGINT || signal.si_signo == SIGQUIT);
  return (from_keyboard && getpgid(program) == getpgrp()) ||
         (signal.si_code == SI_USER && signal.si_pid == program);
}

// As under nohup. A held signal is queued all the same.
bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

// A launcher's workers have sessions of their own. They become our children as their parents die.
void kill_children() {
  do {
    std::ifstream children("/proc/thread-self/children");
    for (pid_t child = 0; children >> child;) kill(child, SIGKILL);
  } while (wait(nullptr) > 0);
}

std::string hint_for(const std::string& program, int error) {
  if (program.ends_with(".py") && access(program.c_str(), R_OK) == 0)
    return "name the interpreter too: python " + program;
  const bool is_here = error == ENOENT && program.find('/') == std::string::npos &&
                       access(program.c_str(), X_OK) == 0;
  return is_here ? "for the one in this folder, write ./" + program : "";
}

}  // namespace

CannotExecute::CannotExecute(const std::string& program, int error)
    : Error("cannot run " + program + ": " + std::generic_category().message(error),
            hint_for(program, error)),
      exit_status_(error == ENOENT ? kNotFound : kNotExecutable) {}

Supervisor::Supervisor() {
  sigemptyset(&held_);
  for (const int signal : kPassedOn) sigaddset(&held_, signal);
  sigaddset(&held_, SIGCHLD);
  sigprocmask(SIG_BLOCK, &held_, &mask_before_);
  // Were it ignored, the program's status would be thrown away.
  const struct sigaction by_default{};
  sigaction(SIGCHLD, &by_default, &on_child_before_);
}

Supervisor::~Supervisor() {
  // What came after the program's end was meant for it, and must not replace its status.
  const timespec at_once{};
  while (sigtimedwait(&held_, nullptr, &at_once) > 0) {
  }
  sigaction(SIGCHLD, &on_child_before_, nullptr);
  sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
}

pid_t Supervisor::start(const std::vector<std::string>& command,
                        const std::map<std::string, std::string>& variables,
                        const std::string& input, const std::string& output) const {
  // The child writes errno here if exec fails; a successful exec closes it.
  std::array<int, 2> failure{};
  if (pipe2(failure.data(), O_CLOEXEC) != 0) throw CannotExecute(command.front(), errno);
  const pid_t program = fork();
  if (program == 0) {
    sigaction(SIGCHLD, &on_child_before_, nullptr);
    sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
    if (!input.empty()) {
      setsid();  // with no terminal, it cannot be stopped for reading one
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(open(input.c_str(), O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    }
    if (!output.empty()) {
      const int file =
          open(output.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
      dup2(file, STDOUT_FILENO);
      dup2(file, STDERR_FILENO);
    }
    const int error = replace_process(command, variables);
    [[maybe_unused]] const auto written = write(failure[1], &error, sizeof error);
    _exit(kNotFound);
  }
  int error = errno;
  close(failure[1]);
  const bool failed = program < 0 || read(failure[0], &error, sizeof error) == sizeof error;
  close(failure[0]);
  if (!failed) return program;
  if (program > 0) waitpid(program, nullptr, 0);
  throw CannotExecute(command.front(), error);
}

int Supervisor::run(const std::vector<std::string>& command,
                    const std::map<std::string, std::string>& variables,
                    const std::string& output) const {
  const pid_t program = start(command, variables, {}, output);
  int status = 0;
  while (waitpid(program, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    if (sigwaitinfo(&held_, &signal) > 0 && signal.si_signo != SIGCHLD &&
        !program_has_it(signal, program)) {
      kill(program, signal.si_signo);
    }
  }
  return status;
}

std::optional<int> Supervisor::run_unattended(const std::vector<std::string>& command,
                                              const std::map<std::string, std::string>& variables,
                                              const Unattended& how) const {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t program = start(command, variables, how.input, how.output);
  const Ns deadline = steady_clock() + how.limit;
  int status = 0;
  while (waitpid(program, &status, WNOHANG) == 0) {
    const Ns left = how.limit > 0 ? deadline - steady_clock() : kSecond;
    const timespec patience{left / kSecond, left % kSecond};
    const int signal = left > 0 ? sigtimedwait(&held_, nullptr, &patience) : 0;
    if (signal < 0 || signal == SIGCHLD || (signal > 0 && is_ignored(signal))) continue;
    kill(-program, SIGKILL);
    kill_children();
    if (signal == 0) return std::nullopt;
    throw Error(fmt::format("stopped by signal {}", signal));
  }
  return status;
}

std::filesystem::path find_program(const std::string& word) {
  std::vector<std::filesystem::path> candidates;
  if (word.find('/') != std::string::npos) {
    candidates.emplace_back(word);
  } else {
    std::istringstream folders{std::string(environment_variable("PATH"))};
    for (std::string folder; std::getline(folders, folder, ':');)
      candidates.push_back(std::filesystem::path(folder) / word);
  }
  std::error_code missing;
  for (const std::filesystem::path& file : candidates) {
    if (is_regular_file(file, missing) && access(file.c_str(), X_OK) == 0)
      return canonical(file, missing);
  }
  return {};
}

std::vector<std::filesystem::path> code_named_by(const std::vector<std::string>& command) {
  std::vector<std::filesystem::path> files{find_program(command.front())};
  for (const std::string& word : command | std::views::drop(1)) {
    std::error_code missing;
    if (std::filesystem::is_regular_file(word, missing) &&
        (access(word.c_str(), X_OK) == 0 || word.ends_with(".py") || word.ends_with(".sh")))
      files.push_back(std::filesystem::canonical(word, missing));
  }
  return files;
}

std::string last_line_of(const std::string& output) {
  std::string last;
  std::ifstream in(output);
  for (std::string line; std::getline(in, line);) last = line;
  return last;
}

int replace_process(const std::vector<std::string>& command,
                    const std::map<std::string, std::string>& variables) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  execvp(arguments.front(), arguments.data());
  return errno;
}

int end_like(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  // A core of ours would overwrite the program's.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  const struct sigaction by_default{};
  sigaction(signal, &by_default, nullptr);
  kill(getpid(), signal);
  return kKilledBySignal + signal;  // it is blocked
}

}  // namespace streamcheck

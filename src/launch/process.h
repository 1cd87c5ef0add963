#pragma once

// Runs the user's program as if streamcheck were not there.

#include <csignal>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/ids.h"

namespace streamcheck {

class CannotExecute : public Error {
 public:
  CannotExecute(const std::string& program, int error);
  // As a shell gives it: 127 if there is no such program, else 126.
  int exit_status() const { return exit_status_; }

 private:
  int exit_status_;
};

// While one exists, the signals that would end streamcheck are held: they go to the program while
// it runs, and cannot cut short the saving of its trace.
class Supervisor {
 public:
  Supervisor();
  ~Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  // The program shares our stdin, stdout, stderr and process group, unless `output` names a file
  // for its stdout and stderr. Returns its wait status.
  int run(const std::vector<std::string>& command,
          const std::map<std::string, std::string>& variables,
          const std::string& output = {}) const;

  // For one run of many. It has a session of its own, and all that it started is killed at the
  // limit, or when we are interrupted. Its wait status, or nothing if it reached the limit.
  struct Unattended {
    std::string input;
    std::string output;
    Ns limit = 0;  // 0 for none
  };
  std::optional<int> run_unattended(const std::vector<std::string>& command,
                                    const std::map<std::string, std::string>& variables,
                                    const Unattended& how) const;

 private:
  pid_t start(const std::vector<std::string>& command,
              const std::map<std::string, std::string>& variables, const std::string& input,
              const std::string& output) const;

  sigset_t held_{};
  sigset_t mask_before_{};
  struct sigaction on_child_before_{};
};

// The file that starting this word runs, with links followed. Empty if there is none.
std::filesystem::path find_program(const std::string& word);

// That file, and those of the command's other words that are programs or scripts.
std::vector<std::filesystem::path> code_named_by(const std::vector<std::string>& command);

// Of the file that a program's output went to.
std::string last_line_of(const std::string& output);

// Returns only if that fails, with errno.
int replace_process(const std::vector<std::string>& command,
                    const std::map<std::string, std::string>& variables);

// Returns the program's exit status, or dies of the signal that it died of.
int end_like(int wait_status);

}  // namespace streamcheck

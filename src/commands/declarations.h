#pragma once

// The options and help of every command.

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <vector>

namespace streamcheck {

struct Command {
  const CLI::App* options = nullptr;
  // For once they are parsed. It is given the program's command line, if it `runs_program`.
  std::function<int(const std::vector<std::string>& program)> run;
  bool runs_program = false;
};

// In the order of the help.
std::vector<Command> declare_commands(CLI::App& app);

}  // namespace streamcheck

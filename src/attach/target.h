#pragma once

// What /proc says about the process that is to be attached to.

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace streamcheck {

struct Mapping {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  bool executable = false;
  std::string file{};  // its name, without the folder
};

class Target {
 public:
  explicit Target(pid_t pid) : pid_(pid) {}

  pid_t pid() const { return pid_; }
  std::string name() const { return "process " + std::to_string(pid_); }
  std::filesystem::path proc(std::string_view entry) const;
  // Empty if it cannot be read.
  std::string read(std::string_view entry) const;
  // A line of `status`, without its label.
  std::string status(std::string_view label) const;

  bool alive() const;
  uid_t user() const { return id("Uid"); }
  gid_t group() const { return id("Gid"); }
  std::vector<Mapping> mappings() const;
  bool has_loaded(std::string_view name_prefix) const;
  std::optional<std::string> variable(std::string_view name) const;
  // Itself and all that descend from it.
  std::vector<Target> family() const;

 private:
  unsigned int id(std::string_view label) const;

  pid_t pid_;
};

// While one exists, root works on files as the target's user. That user then gets nothing written
// or read with root's rights by way of a planted link or path.
class AsUserOf {
 public:
  AsUserOf(uid_t user, gid_t group);
  ~AsUserOf();
  AsUserOf(const AsUserOf&) = delete;
  AsUserOf& operator=(const AsUserOf&) = delete;

 private:
  bool switched_;
  gid_t own_group_;
};

}  // namespace streamcheck

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "src/attach/remote.h"

namespace streamcheck {

// The recorders of a running process and of its children.
class Attachment {
 public:
  // Throws if they cannot be recorded. From then on, Ctrl-C only cuts the recording short.
  Attachment(const Target& target, bool armed_only);

  // Runs `action` with the rights of the target's user.
  template <class Action>
  auto as_user(Action action) const {
    const AsUserOf user(user_, group_);
    return action();
  }

  // Into the processes that have none yet.
  void load_recorders();
  void record(const std::string& pattern, Ns duration);

 private:
  bool is_same_user(const Target& member) const;
  // True when it is time to stop.
  bool keep_open() const;
  void add_armed_children(const std::string& pattern);

  Target target_;
  uid_t user_;
  gid_t group_;
  std::filesystem::path library_;
  std::vector<Target> unprepared_;
  std::vector<std::unique_ptr<Remote>> remotes_;
};

}  // namespace streamcheck

#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

#include "trace/error.h"

namespace streamcheck {

// A new folder, private to this user, that is removed with all it holds.
class TemporaryFolder {
 public:
  // A random suffix is added to `prefix`.
  explicit TemporaryFolder(const std::filesystem::path& prefix) {
    std::string name = prefix.string() + "-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      throw Error("cannot write in " + prefix.parent_path().string() + ": " +
                  std::generic_category().message(errno));
    }
    path_ = name;
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace streamcheck

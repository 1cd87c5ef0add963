#pragma once

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "base/ids.h"

namespace streamcheck {

// The clock of all records. Read directly, because NVTX ranges can begin before CUPTI is loaded.
inline Ns wall_clock() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// For lengths of time. It is the same in all processes of a machine.
inline Ns steady_clock() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Empty if it is not set.
inline std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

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

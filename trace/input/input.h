#pragma once

// The bytes of a trace, wherever they come from: a file or a pipe, plain or in gzip or zstd.

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace streamcheck {

// The name that stands for stdin.
inline constexpr std::string_view kStdinName = "-";

// The file itself. A pipe can be read only once, so it is saved in a file that lasts as long as
// this process. Throws if the name is neither.
std::filesystem::path seekable_file(const std::filesystem::path& path);

class Input {
 public:
  explicit Input(const std::filesystem::path& path);
  ~Input();
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  // The next bytes, unpacked; none at the end. They last until the next call, and are followed by a
  // zero. Throws if the packing is damaged, or swells like a bomb.
  std::string_view next();
  bool is_packed() const;

 private:
  class Unpacker;
  std::unique_ptr<Unpacker> unpacker_;
};

// Enough of them, unpacked, to tell the format by.
std::string first_bytes(const std::filesystem::path& path);

// Writes all that is left of it.
void save(Input& input, const std::filesystem::path& file);

}  // namespace streamcheck

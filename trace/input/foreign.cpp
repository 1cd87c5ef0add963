#include "trace/input/foreign.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string>
#include <vector>

#include "base/error.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRecordIt = "record the program with `streamcheck run`";

// A protocol buffer whose first field is a plane, with its id and its name.
bool is_xplane(std::string_view start) {
  constexpr std::size_t kNameWithin = 32;
  const std::string_view head = start.substr(0, kNameWithin);
  const std::size_t name = std::min(head.find("/device:"), head.find("/host:"));
  return head.starts_with('\n') && name < head.size() && name > 2 && head[name - 2] == '\x12';
}

// False if there is no such program.
bool run(std::vector<std::string> command, const fs::path& log, int& status) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRWXU);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &files, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return false;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return true;
}

}  // namespace

void refuse_foreign(std::string_view first_bytes) {
  if (is_xplane(first_bytes)) {
    throw Error("it is an XPlane profile, from JAX or TensorFlow, which streamcheck does not read",
                kRecordIt);
  }
  using Mark = std::pair<std::string_view, const char*>;
  for (const auto& [mark, name] : {Mark("BZh", "bzip2"), Mark("\xfd\x37zXZ", "xz"),
                                   Mark("PK\x03\x04", "zip"), Mark("\x04\x22\x4d\x18", "LZ4")}) {
    if (first_bytes.starts_with(mark))
      throw Error(std::string("it is packed with ") + name, "unpack it; gzip and zstd may stay");
  }
}

void refuse_foreign(const Database& db) {
  if (db.has_table("StringTable") && db.has_table("CUPTI_ACTIVITY_KIND_RUNTIME")) {
    throw Error(
        "it is a profile from nvprof or the Visual Profiler, which streamcheck does not read",
        std::string(kRecordIt) + ", or with Nsight Systems");
  }
}

bool is_nsys_report(std::string_view first_bytes, const fs::path& name) {
  return first_bytes.starts_with("NVIDIA Tegra Profiler Report") ||
         name.extension() == ".nsys-rep" || name.extension() == ".qdrep";
}

void export_nsys_report(const fs::path& report, const fs::path& name, const fs::path& exported) {
  // It goes by the extension, which a pipe's copy lacks.
  const fs::path link = fs::path(exported).replace_extension(".nsys-rep");
  fs::create_symlink(fs::absolute(report), link);
  const fs::path log = fs::path(exported).replace_extension(".log");
  const std::string by_hand = "nsys export --type sqlite '" + name.string() + "'";
  int status = 0;
  if (!run({"nsys", "export", "--type", "sqlite", "--output", exported, link}, log, status)) {
    throw Error("it is a Nsight Systems report, which only Nsight Systems can read",
                "put nsys on the PATH, or export it where that is installed: " + by_hand);
  }
  if (status == 0 && exists(exported)) return;
  std::string last;
  std::ifstream said(log);
  for (std::string line; std::getline(said, line);) {
    if (line.find_first_not_of(" \r") != std::string::npos) last = line;
  }
  throw Error("it is a Nsight Systems report, and nsys could not export it: " + last,
              "it takes an nsys as new as the one that recorded it: " + by_hand);
}

}  // namespace streamcheck

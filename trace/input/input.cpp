#include "trace/input/input.h"

#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <map>
#include <mutex>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "base/system.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kChunkBytes = std::size_t{256} << 10;
// Real traces shrink 4 to 60 times. What unpacks to little does no harm.
constexpr std::size_t kMostRatio = 200;
constexpr std::size_t kHarmlessBytes = std::size_t{64} << 20;

std::string system_message() { return std::generic_category().message(errno); }

template <class Next>
void write_chunks(const fs::path& file, Next next) {
  std::ofstream out(file, std::ios::binary);
  for (std::string_view chunk; out && !(chunk = next()).empty();) out << chunk;
  if (!out.flush()) {
    throw Error("a copy of it cannot be written to " + file.string() + ": " + system_message(),
                "set TMPDIR to a folder with room for it");
  }
}

fs::path saved_pipe(const fs::path& path) {
  static const TemporaryFolder kFolder(fs::temp_directory_path() / "streamcheck");
  static std::mutex mutex;
  static std::map<fs::path, fs::path> saved;
  const std::scoped_lock lock(mutex);
  if (const auto known = saved.find(path); known != saved.end()) return known->second;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(
      path == kStdinName ? fdopen(dup(STDIN_FILENO), "r") : std::fopen(path.c_str(), "re"),
      std::fclose);
  if (!pipe) throw Error(system_message());
  if (isatty(fileno(pipe.get())) != 0) throw Error("stdin is a terminal", "pipe a trace into it");
  const fs::path file = kFolder.path() / std::to_string(saved.size());
  std::vector<char> chunk(kChunkBytes);
  write_chunks(file, [&] {
    return std::string_view(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), pipe.get()));
  });
  if (std::ferror(pipe.get()) != 0) throw Error(system_message());
  return saved[path] = file;
}

// A frame, or one to be skipped, with which pzstd begins.
bool is_zstd(std::string_view start) {
  return start.starts_with("\x28\xb5\x2f\xfd") ||
         (start.size() > 4 && (start[0] & 0xf0) == 0x50 && start.substr(1, 3) == "\x2a\x4d\x18");
}

}  // namespace

fs::path seekable_file(const fs::path& path) {
  if (path == kStdinName) return saved_pipe(path);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) throw Error(error.message());
  if (is_fifo(status)) return saved_pipe(path);
  if (is_directory(status)) throw Error("it is a folder");
  if (!is_regular_file(status)) throw Error("it is neither a regular file nor a pipe");
  return path;
}

// zlib passes what is not gzip through, so zstd comes after it.
class Input::Unpacker {
 public:
  explicit Unpacker(const fs::path& file) : file_(gzopen(file.c_str(), "rbe"), gzclose) {
    if (!file_) throw Error(system_message());
    gzbuffer(file_.get(), kChunkBytes);
    read();
    if (!is_zstd({read_.data(), unread_.size})) return;
    zstd_.reset(ZSTD_createDCtx());
    unpacked_.resize(kChunkBytes + 1);
    // As much as `zstd --long=31` asks for.
    ZSTD_DCtx_setParameter(zstd_.get(), ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

  bool is_packed() const { return zstd_ || gzdirect(file_.get()) == 0; }

  std::string_view next() {
    const std::string_view chunk = zstd_ ? next_of_zstd() : next_as_read();
    given_ += chunk.size();
    if (given_ > kHarmlessBytes &&
        given_ / kMostRatio > static_cast<std::size_t>(gzoffset(file_.get()))) {
      throw Error(std::string("it unpacks to over 200 times its size, like a ") +
                      (zstd_ ? "zstd" : "gzip") + " bomb",
                  "if it is a real trace, unpack it first");
    }
    return chunk;
  }

 private:
  void read() {
    const int size = gzread(file_.get(), read_.data(), kChunkBytes);
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (size <= 0 && status != Z_OK)
      throw Error(status == Z_ERRNO ? system_message() : "its gzip data is damaged or cut short");
    unread_ = {read_.data(), static_cast<std::size_t>(std::max(size, 0)), 0};
    read_[unread_.size] = '\0';
  }

  std::string_view next_as_read() {
    if (unread_.pos == unread_.size) read();
    unread_.pos = unread_.size;
    return {read_.data(), unread_.size};
  }

  std::string_view next_of_zstd() {
    ZSTD_outBuffer out{unpacked_.data(), kChunkBytes, 0};
    while (out.pos < out.size) {
      if (unread_.pos == unread_.size) read();
      if (unread_.size == 0 && !in_frame_) break;
      const std::size_t before = out.pos;
      const std::size_t wanted = ZSTD_decompressStream(zstd_.get(), &out, &unread_);
      if (ZSTD_isError(wanted) != 0 || (unread_.size == 0 && out.pos == before))
        throw Error("its zstd data is damaged or cut short");
      in_frame_ = wanted != 0;
    }
    unpacked_[out.pos] = '\0';
    return {unpacked_.data(), out.pos};
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> zstd_{nullptr, ZSTD_freeDCtx};
  std::vector<char> read_ = std::vector<char>(kChunkBytes + 1);
  ZSTD_inBuffer unread_{};
  std::vector<char> unpacked_;
  bool in_frame_ = false;
  std::size_t given_ = 0;
};

Input::Input(const fs::path& path) : unpacker_(std::make_unique<Unpacker>(seekable_file(path))) {}
Input::~Input() = default;
std::string_view Input::next() { return unpacker_->next(); }
bool Input::is_packed() const { return unpacker_->is_packed(); }

std::string first_bytes(const fs::path& path) {
  constexpr std::size_t kEnough = 64;
  return std::string(Input(path).next().substr(0, kEnough));
}

void save(Input& input, const fs::path& file) {
  write_chunks(file, [&] { return input.next(); });
}

}  // namespace streamcheck

#pragma once

// What streamcheck knows of the libraries that stand between a program and CUDA: how to tell their
// frames from the user's, what the user asked of them, and how a fix is spelled in their terms.
// Each has one entry, in the file named after it.

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace streamcheck {

// What the user's line asked of a library, as far as the frames inside it tell. kHandle is the
// making or destroying of a handle or a plan.
enum class Idiom : std::uint8_t { kNone, kItem, kMask, kTransfer, kEmptyCache, kHandle };

// A fix that a library may have its own words for.
enum class Remedy : std::uint8_t {
  kReuseAllocations,
  kDropSync,
  kKeepScalarOnDevice,
  kPinUpload,
  kPinDownload,
  kLeaveDefaultStream,
  kCopyOnSideStream,
  kUseGraphs,
  kLoadInWorkers,
  kKeepWorkers,
  kCheckpointAside,
  kCompileOnce,
  kRaisePriority,
  kPackCopies,
  kBranchOnSideStreams,
  kOrderStreams,
  kSecondHostBuffer,
  kWaitLater,
  kSplitCollective,
  kMergeCollectives,
  kPrioritizeCollectives,
  kSendLess,
};

// What host time is spent on. Where a stack shows several, the earliest counts.
enum class Chore : std::uint8_t {
  kLoading,  // a data loader makes a batch in this thread
  kLoaderStart,
  kLoaderWait,
  kCompiling,
  kCheckpoint,
  kMpi,
  kLogging,
  kFileIo,
  kBackward,  // it waits for a backward pass
  // These show in a thread's state.
  kGc,
  kNoCore,
  kSleep,
  kLock,  // one whose holder is known
  kOther,
};
constexpr bool is_loader(Chore chore) { return chore <= Chore::kLoaderWait; }
// All ways of waiting for a loader are one matter.
constexpr Chore family_of(Chore chore) { return is_loader(chore) ? Chore::kLoading : chore; }

struct Library {
  using Texts = std::vector<std::string_view>;

  std::string_view name;
  // Users program in its terms. Its wording is used even if another library is on the stack too.
  bool is_framework = false;

  // Parts of the paths of its binaries and Python files, below the installation's root.
  Texts paths{};
  // For a library of headers: its folder under `include/`, and its C++ namespace.
  std::string_view header_folder{};
  std::string_view scope{};
  // Parts of the paths of code that it generates.
  Texts generated_paths{};
  // Parts of the names of functions that show an idiom. The first idiom that fits counts.
  std::vector<std::pair<Idiom, Texts>> idioms{};
  // The function at the bottom of its thread for the backward pass, which runs no line of the
  // user's.
  std::string_view backward_thread{};
  // How the names of the operators on that thread begin, in its profiler's traces.
  std::string_view backward_operator{};
  // How the names of the ranges begin with which it marks each step. The first that is found
  // counts.
  Texts step_ranges{};
  // A frame, an operator or a range shows a chore if its path and its name have these parts.
  struct Mark {
    Chore chore;
    std::string_view path{};
    std::string_view function{};
  };
  std::vector<Mark> marks{};
  // Its own threads wait for the GPU, and the user's thread for those, with no CUDA call.
  bool waits_without_cuda = false;
  // How the names of its communication kernels begin, after any return type.
  Texts communication_kernels{};
  // For kernels that take their pointers in a struct: a part of the name, and a letter for each
  // address in the last parameter that has any. It is read (r), written anew (w), or either (?).
  // The last letter stands for all the rest, and `=` is `?` unless an earlier letter had that
  // address.
  std::vector<std::pair<std::string_view, std::string_view>> kernel_operands{};

  // The Python function in which its own profiler stops, and what that means for a recording.
  struct Profiler {
    std::string_view file{};
    std::string_view function{};
    std::string_view warning{};
  } profiler{};

  // By remedy and idiom. An entry with Idiom::kNone is for any idiom.
  std::map<std::pair<Remedy, Idiom>, std::string_view> fixes{};
};

// Where two match a frame, the earlier one counts.
std::span<const Library> known_libraries();

bool is_communication_kernel(std::string_view name);
// Empty if no library says.
std::string_view operand_letters(std::string_view kernel);
bool is_backward_operator(std::string_view name);
Chore chore_of(std::string_view path, std::string_view function);
// Of the standard library or a well-known package, by the part of a path after `sys.path`.
bool is_common_python(std::string_view relative_path);

// NCCL's ranges are in this NVTX domain, and their payloads have fields of these names.
namespace nccl_payload {
inline constexpr std::string_view kDomain = "NCCL";
inline constexpr std::string_view kCommunicator = "NCCL communicator ID";
inline constexpr std::string_view kBytes = "Message size [bytes]";
inline constexpr std::string_view kOlderBytes = "Bytes";
inline constexpr std::string_view kPeer = "Peer rank";
inline constexpr std::string_view kRanks = "No. of ranks";
inline constexpr std::string_view kRank = "Rank";
}  // namespace nccl_payload

// The variables in which a launcher gives a process its rank, and their number.
struct Launcher {
  const char* rank;
  const char* ranks;
};
// The most specific first.
std::span<const Launcher> known_launchers();

}  // namespace streamcheck

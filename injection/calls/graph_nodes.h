#pragma once

// CUPTI's callbacks about the nodes of graphs, as one thread of the program gets them.

#include <array>
#include <cstdint>

#include "injection/log/thread_log.h"
#include "injection/support/cupti_library.h"

namespace streamcheck::injection {

// Those that tell how a graph's nodes hang together.
inline constexpr std::array kLinkCallbacks{CUPTI_CBID_RESOURCE_GRAPHNODE_DEPENDENCY_CREATED,
                                           CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED};

// A link is mostly between the last two nodes that were made. This remembers their ids, so that
// CUPTI is asked once for each.
class GraphNodes {
 public:
  // With the data of GRAPHNODE_CREATED.
  void note_made(const void* data);
  // With that of one of kLinkCallbacks.
  void note_link(const Cupti& cupti, CUpti_CallbackId id, const void* data, ThreadLog& log);
  // After any call but a launch, a handle may have been freed and used again.
  void begin_call(bool is_launch) {
    made_ = nullptr;
    if (!is_launch) recent_ = {};
  }

  // By the current call; null if none.
  CUgraphNode made() const { return made_; }
  MaybeInt id_of(const Cupti& cupti, CUgraphNode node);

 private:
  struct Known {
    CUgraphNode node = nullptr;
    MaybeInt id{};
  };

  CUgraphNode made_ = nullptr;
  std::uint64_t count_ = 0;        // of all threads' nodes, up to this one's last
  std::array<Known, 2> recent_{};  // the newest first
};

}  // namespace streamcheck::injection

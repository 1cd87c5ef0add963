#pragma once

// What was still going on when a recording ended, which for a hung program is the whole story.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "trace/model/trace.h"

namespace streamcheck {

struct Ending {
  struct Place {
    Int pid = 0;
    MaybeInt rank{};
    std::string name{};  // of the call or the kernel; empty if unknown
    std::optional<Site> site{};
  };
  struct StuckCall : Place {
    Int thread = 0;
    Ns length = 0;
  };
  struct Kernels : Place {
    Int count = 0;
  };
  // How far a process got in one communicator: its first call that had not finished, or its last.
  struct Progress : Place {
    MaybeInt communicator{};
    Communicator own{};  // 0 ranks if the trace does not say
    CollectiveKind kind{};
    Int bytes = 0;
    MaybeInt peer{};
    MaybeInt sequence{};  // of a send or a receive only if that had not finished
    bool pending = false;
  };
  // Where the thread that feeds a process's GPU was last seen. `name` is the call that it was in.
  struct Position : Place {
    HostState state{};
    bool exited = false;
  };
  std::vector<Progress> progress{};
  std::vector<Position> positions{};  // of the processes that communicate
  std::vector<StuckCall> calls{};
  std::vector<Kernels> kernels{};
  std::vector<Kernels> lost{};  // they finished, but have no record

  bool empty() const {
    return calls.empty() && kernels.empty() && lost.empty() &&
           std::ranges::none_of(progress, &Progress::pending);
  }
  void append(const Ending& other);
};

Ending ending_of(const Trace& trace);

// A collective, a send or a receive that had not finished. It refers to the ending.
struct Hang {
  std::vector<const Ending::Progress*> entered{};  // the first is one that waits in it
  std::vector<const Ending::Position*> absent{};
  Int untraced = 0;  // members of which there is no trace
  // One that entered it as another kind of collective, or with another size.
  const Ending::Progress* mismatch = nullptr;
};

std::vector<Hang> find_hangs(const Ending& ending);

}  // namespace streamcheck

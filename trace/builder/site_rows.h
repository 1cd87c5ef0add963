#pragma once

// Turns a trace's stacks and samples into its sites and its profile.

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "trace/link/topology.h"
#include "trace/model/trace.h"
#include "trace/sites/stack_rows.h"

namespace streamcheck {

class SiteRows {
 public:
  using Key = StackRows::Key;

  StackRows& stacks() { return stacks_; }
  // The ids are provisional ones of the Topology.
  void add(const SampleRow& row, ThreadId thread, ThreadId holder);
  // Calls with the first stack work out the gradient of the operation that has the second.
  void add_forward(Key backward, Key forward) { forward_[backward] = forward; }

  // The site of each of these stacks. They are numbered from 0.
  void add_sites(Trace& trace, const std::map<Key, StackId>& used, const KernelNames& kernels);
  // After that, and once the trace's ranges have their final threads.
  void add_profile(Trace& trace, const Topology::FinalIds& ids);
  // Last, with the calls in order: a framework's own threads get the line of the user's thread.
  void lend_lines(Trace& trace);

 private:
  struct Seen {
    Sample sample;
    ThreadId thread;
    Int process = 0;
    MaybeInt frame;
    bool child = false;
  };
  struct PlaceFacts {
    Chore chore{};
    int claim = 0;  // to being the line to blame
  };
  using Function = std::pair<std::string, std::string>;  // its file or binary, and its name

  SiteId intern(Trace& trace, const Site& site);
  PlaceId place_of(Trace& trace, const Frame& frame);
  FrameId add_frame(Trace& trace, FrameId caller, const Frame& frame);
  void add_marked_ranges(Trace& trace);

  StackRows stacks_;
  std::vector<Seen> samples_;
  std::map<Key, Key> forward_;
  std::map<Site, SiteId> sites_;
  std::set<Function> using_gpu_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view, Int>, PlaceId> places_;
  Table<PlaceId, PlaceFacts> facts_;
  std::map<std::pair<FrameId, PlaceId>, FrameId> frames_;
};

}  // namespace streamcheck

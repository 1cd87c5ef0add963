#pragma once

// What threads were doing, from their samples.

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "analyzer/blame/evidence.h"

namespace streamcheck {

struct Stretch {
  Ns from = 0;
  Ns to = 0;
};

inline Stretch gap_of(const Program& program, HostCallId call) {
  return {program.gap_end(call) - program.calls[call].gap, program.gap_end(call)};
}

// A sample's part in a stretch.
struct Glimpse {
  const Sample& sample;
  Ns weight = 0;
  Ns idle = 0;  // of that, with nothing on the GPU
};

// Of the thread; or, while a framework's own thread sleeps, of the user's thread that it serves.
// `call` says which GPU it is about.
void for_each_glimpse(const Model& model, const HostCall& call, ThreadId thread, Stretch stretch,
                      const std::function<void(const Glimpse&)>& visit);

// How long the call's GPU had nothing to do in [from, to).
Ns idle_time(const Model& model, const HostCall& call, Ns from, Ns to);

Chore chore_of(const Profile& profile, const Sample& sample);
// None if it has no line of the user's.
SiteId line_of(const Profile& profile, const Sample& sample);

// Adds up host time, and says where most of it went.
class Activity {
 public:
  explicit Activity(const Model& model) : model_(model) {}

  // `otherwise` is the line for a sample that has none.
  void add(FrameId frame, HostState state, SiteId otherwise, Ns time);
  // The time in which the GPU idled before and during a call.
  void add_idle(HostCallId id);

  Ns total() const { return total_; }
  Ns time_in(const std::function<bool(HostState)>& wanted) const;
  // The largest first.
  std::vector<HostShare> shares() const;
  // The first library on the stacks that has words of its own for the fix; else empty.
  std::string_view own_words(Remedy remedy) const;

 private:
  // With no frame, the time is known only by its call, if by anything.
  using Key = std::tuple<FrameId, HostState, SiteId, HostCallId>;
  struct Step;
  std::vector<Step> path_of(const Key& key) const;
  HostShare share_of(const Step& step) const;

  const Model& model_;
  std::map<Key, Ns> times_;
  std::map<LabelId, HostCallId> first_calls_;
  Ns total_ = 0;
};

}  // namespace streamcheck

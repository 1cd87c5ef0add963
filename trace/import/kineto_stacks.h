#pragma once

// Works out call stacks and samples from how the events of a PyTorch profile nest: Python
// functions, operators and annotations.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "trace/import/interner.h"
#include "trace/import/json_events.h"

namespace streamcheck {

class KinetoStacks {
 public:
  enum class Kind : std::uint8_t { kPython, kOperator, kAnnotation };

  KinetoStacks(TraceBuilder& builder, Interner& ids) : builder_(builder), ids_(ids) {}

  void add(const JsonObject& event, Kind kind);
  // Once, after the last event. It adds the samples.
  void finish();
  MaybeInt stack_at(Int thread, Ns time);

 private:
  using Text = std::uint32_t;  // an index in `texts_`; 0 is the empty one
  struct Span {
    Ns start = 0;
    Ns end = 0;
    Text name = 0;
    Text call_stack = 0;
    std::int32_t sequence = -1;  // shared by an operator and its gradient
    Kind kind{};
    bool backward = false;
  };
  // A thread is in this frame until its next change.
  struct Change {
    Ns time = 0;
    std::int32_t frame = -1;
    std::int32_t gradient_of = -1;
    bool in_operator = false;
  };

  Text keep(std::string_view text);
  Int frame_of(MaybeInt caller, Text name, Kind kind);
  MaybeInt frames_of(Text call_stack);
  void nest(Int thread, std::vector<Span> spans);

  TraceBuilder& builder_;
  Interner& ids_;
  std::map<std::string, Text, std::less<>> numbers_{{"", 0}};
  std::vector<std::string_view> texts_{""};
  std::map<Int, std::vector<Span>> spans_;  // by thread, like the next
  std::map<Int, std::vector<Change>> changes_;
  std::map<std::tuple<MaybeInt, Text, Kind>, Int> frames_;
  std::map<Text, MaybeInt> call_stacks_;
  // By sequence number. Each thread counts its own, so one that two have is left with no frame.
  struct Forward {
    Int thread = 0;
    MaybeInt frame;
  };
  std::map<std::int32_t, Forward> forward_;
  bool has_operators_ = false;
};

}  // namespace streamcheck

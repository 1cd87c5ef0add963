#pragma once

// The facts that show a finding, as data. src/report/words makes the sentences, for every format.
// A fact holds all that its sentence needs, so it outlives the model: the report on a job keeps the
// findings of every trace, and the model of one.

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "analyzer/model/model.h"

namespace streamcheck {

struct StreamFact {
  Int number = 0;
  bool is_default = false;
  std::string name{};
  // What tells it from streams of the same number, where the trace has several processes or GPUs.
  enum class Owner : std::uint8_t { kNone, kRank, kPid, kGpu } owner{};
  Int owner_number = 0;
};

struct WorkFact {
  WorkId id{};
  OpKind kind{};
  Direction direction{};
  Int bytes = 0;
  std::string kernel{};  // its short name
  StreamFact stream{};
  Ns issued = 0;  // when its call began
  Ns start = 0;
};

struct CallFact {
  HostCallId id{};
  std::string name{};  // empty for a call from before the window
  Ns start = 0;
  Ns length = 0;
};

// Work that started late, and the chain of what it waited for.
struct HeldWork {
  WorkFact work;
  Reason reason{};
  std::optional<WorkFact> awaited{};
  // An event record or wait on the default stream that passed the wait on. No timeline shows it.
  std::optional<CallFact> through{};
  // What `awaited` waited for in turn, where it is default-stream work between two other streams'.
  std::optional<WorkFact> awaited_in_turn{};
};

// A call that held its thread.
struct HeldThread {
  CallFact call;
  Ns blocked = 0;  // waiting for `awaited`
  std::optional<WorkFact> awaited{};
  std::optional<WorkFact> next{};  // the first work that the thread issued afterwards
};

// A cause's own sentence, with a `{}` for each operand.
struct Remark {
  using Operand = std::variant<std::string, StreamFact, WorkFact, CallFact>;
  std::string_view pattern{};  // a literal
  std::vector<Operand> operands{};
};

// A part of what a thread did while the GPU waited.
struct HostShare {
  SourceLine code{};
  std::string module{};
  HostState state{};
  double share = 0;
  // The functions from the user's line down to this one. Empty for the line itself.
  std::vector<std::string> stack{};
};

using Fact = std::variant<HeldWork, HeldThread, Remark>;

StreamFact stream_fact(const Trace& trace, StreamId id);
WorkFact work_fact(const Model& model, WorkId id);
CallFact call_fact(const Model& model, HostCallId id);
HeldWork held_work(const Model& model, WorkId id);
HeldThread held_thread(const Model& model, HostCallId id);

// Where it was launched; for a node of a graph, where that was captured or added.
SiteId site_of(const Model& model, WorkId id);
// The name that the user wrote, where the stack shows it: `cudaFree`, not `cuMemFree_v2`.
std::string_view call_name(const Model& model, HostCallId id);
// A kernel's name without namespaces, template arguments and parameters.
std::string short_kernel_name(std::string_view signature);
// The first work that the thread issued from this call on; else none.
WorkId next_work(const Model& model, HostCallId from, ThreadId thread);

}  // namespace streamcheck

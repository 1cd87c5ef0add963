#pragma once

#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "base/containers.h"
#include "trace/format/rows.h"
#include "trace/model/trace.h"

namespace streamcheck {

// Collects a trace's processes, threads, devices, contexts and streams from rows in any order.
// The ids that it hands out are provisional until finish().
class Topology {
 public:
  void add(const ProcessRow& row);
  void add(const SettingRow& row);
  void add(const FeatureRow& row);
  void add(const ThreadNameRow& row);
  void add(const StreamNameRow& row);
  void add(const DeviceRow& row);
  void add(const StreamRow& row);

  ThreadId thread(Int process, Int thread) { return threads_({process, thread}); }
  ContextId context(Int process, Int context) { return contexts_({process, context}); }
  // The stream of a piece of work, which also tells its context's device.
  StreamId stream(const WorkRow& work);
  // A stream as a call names it. The context is the caller's, and may not be the stream's.
  StreamId named_stream(Int process, Int context, Int stream) {
    return mentions_({process, context, stream});
  }

  struct FinalIds {
    std::map<Int, ProcessId> processes;
    Table<ThreadId, ThreadId> threads;
    Table<ContextId, ContextId> contexts;
    Table<StreamId, StreamId> streams;
  };
  FinalIds finish(Trace& trace);

 private:
  using Key = std::pair<Int, Int>;
  using StreamKey = std::tuple<Int, Int, Int>;

  std::map<Key, DeviceId> add_devices(Trace& trace) const;

  std::map<Int, Process> processes_;
  std::map<Key, std::string> thread_names_;
  std::map<Key, std::string> stream_names_;
  std::map<Key, Device> devices_;
  std::map<Key, Int> device_of_context_;
  std::map<StreamKey, Stream> streams_;  // those that a stream row or a piece of work vouches for
  Numbering<Key, ThreadId> threads_;
  Numbering<Key, ContextId> contexts_;
  Numbering<StreamKey, StreamId> mentions_;
  StreamId last_work_stream_;
};

}  // namespace streamcheck

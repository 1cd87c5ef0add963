#pragma once

// Finds the names that the program gave its threads through the system, as pthread_setname_np does.

#include <set>
#include <string_view>

#include "trace/format/rows.h"
#include "trace/format/writer.h"

namespace streamcheck::injection {

// What holds for a process as a whole, and so belongs in each of its files, whenever it was learnt:
// its devices, its communicators, the features of CUDA that it uses, and the names of its threads
// and streams. Any thread may add to it.

void remember_device(const DeviceRow& device);
void remember_feature(Feature feature);
void remember_communicator(const CommunicatorRow& communicator);
// A later name replaces an earlier one.
void remember_thread_name(Int thread, std::string_view name);
// A name for a handle that is not a live stream's is ignored.
void remember_stream_name(const void* handle, std::string_view name);
void stream_created(const void* handle, Int stream);
void stream_destroyed(const void* handle);

bool knows_devices();
bool has_thread_name(Int thread);

// Gives it the next number of its communicator, or of its peer and direction there.
void number_collective(CollectiveRow& call);

// For the writer thread. It writes each fact once, until a new file needs them all.
void write_new_facts(TraceWriter& writer);
void write_all_facts(TraceWriter& writer);

// For the writer thread.
class ThreadNames {
 public:
  // Only the first look at a thread does anything. A name given through NVTX wins.
  void look_up(Int thread);

 private:
  std::set<Int> seen_;
};

}  // namespace streamcheck::injection

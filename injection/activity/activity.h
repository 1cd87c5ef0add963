#pragma once

// Turning activity records on and off, and the buffers that CUPTI fills with them. Its completion
// callback only queues those.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "injection/support/cupti_library.h"

namespace streamcheck::injection {

// Which kinds of activity record CUPTI makes, and when. docs/cupti.md has the faults that decide
// it.
//
// Turning off the records of copies or memsets while the program issues them corrupts CUPTI's heap,
// and the program dies some windows later. Once on, those stay on for the life of the process, and
// what they record between windows is dropped.

// Throws if CUPTI refuses. Starting `late` also asks for the devices, contexts and streams that
// exist already; no flush may run meanwhile. `with_calls` adds records of host calls, in place of
// callbacks.
void start_activity(const Cupti& cupti, bool late, bool with_calls);
// Turns off what can safely be turned off.
void stop_activity(const Cupti& cupti, bool with_calls);

// False for CUDA 12.8 and 12.9, which cannot record events without also timing them on the GPU.
// That makes streams wait for each other, and so changes the program.
bool can_record_events(const Cupti& cupti);

// With its nodes traced, a graph is launched node by node, which can take many times as long.
bool records_graphs_whole();

struct RecycleBuffer {
  std::size_t used = 0;
  bool retired = false;
  void operator()(std::uint8_t* data) const;
};

struct FilledBuffer {
  std::unique_ptr<std::uint8_t, RecycleBuffer> data;
  std::uint64_t serial = 0;

  std::size_t size() const { return data.get_deleter().used; }
};

// What a buffer that CUPTI still has held a moment ago. Its unused part is zeros.
struct HeldCopy {
  std::vector<std::uint8_t> bytes;
  std::uint64_t serial = 0;
};

struct FilledBuffers {
  std::vector<FilledBuffer> buffers;
  std::vector<HeldCopy> overdue;
  std::int64_t dropped_by_cupti = 0;
  std::int64_t dropped_by_us = 0;
};

// These two throw if CUPTI refuses. The first is for once, the second for each window.
void prepare_activity(const Cupti& cupti);
void lend_buffers(const Cupti& cupti);
// For the end of a window: another tool may come next, whose buffers are not cleared.
void stop_promising_zeroed_buffers(const Cupti& cupti);

// Between windows another tool can become CUPTI's client, be handed our buffers and free them.
// After this, those that are lent now are not read until CUPTI hands them back to us.
void doubt_lent_buffers();

// The buffers that CUPTI has at any time during `action` are read, but never reused or freed.
void retire_buffers_of(const std::function<void()>& action);

// Makes buffers ready ahead of need. For a thread of our own.
void stock_buffers();

// Buffers are numbered as they are lent, from 1.
std::uint64_t last_buffer_lent();
bool cupti_holds_buffers(std::uint64_t first, std::uint64_t last);

// Call after each flush: a buffer that CUPTI kept through one is overdue.
void note_flush();

FilledBuffers take_filled_buffers();

// False if the buffer ends in something that is not a record.
template <class Visit>
bool for_each_record(const Cupti& cupti, std::uint8_t* data, std::size_t size, Visit visit) {
  CUpti_Activity* record = nullptr;
  CUptiResult result = CUPTI_SUCCESS;
  while ((result = cupti.next_record(data, size, &record)) == CUPTI_SUCCESS) {
    if (record->kind == CUPTI_ACTIVITY_KIND_INVALID) return false;
    visit(*record);
  }
  return result == CUPTI_ERROR_MAX_LIMIT_REACHED;
}

inline std::size_t offset_of(const CUpti_Activity& record, const std::uint8_t* buffer) {
  return reinterpret_cast<const std::uint8_t*>(&record) - buffer;
}

}  // namespace streamcheck::injection

#pragma once

// The buffers that CUPTI fills with activity records. Its completion callback only queues them.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "injection/cupti_library.h"

namespace streamcheck::injection {

struct RecycleBuffer {
  std::size_t used = 0;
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

// These two throw if CUPTI refuses. Starting `late` also asks for the devices, contexts and streams
// that exist already. `with_calls` adds records of host calls, in place of callbacks.
void prepare_activity(const Cupti& cupti);
void start_activity(const Cupti& cupti, bool late, bool with_calls);
void stop_activity(const Cupti& cupti, bool with_calls);

// False for CUDA 12.8 and 12.9, which cannot record events without also timing them on the GPU.
// That makes streams wait for each other, and so changes the program.
bool can_record_events(const Cupti& cupti);

// Makes buffers ready ahead of need. For a thread of our own.
void stock_buffers();

bool cupti_holds_buffers();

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

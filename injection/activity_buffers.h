#pragma once

// The buffers that CUPTI fills with activity records. Its completion callback only queues them.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

#include "injection/cupti_library.h"

namespace streamcheck::injection {

struct FilledBuffer {
  std::unique_ptr<std::uint8_t, void (*)(void*)> data{nullptr, std::free};
  std::size_t size = 0;
};

struct FilledBuffers {
  std::vector<FilledBuffer> buffers;
  std::int64_t dropped_by_cupti = 0;
  std::int64_t dropped_by_us = 0;
};

// Registers the buffers and turns on the kinds of activity that we read. Throws if CUPTI refuses.
void start_activity(const Cupti& cupti);

FilledBuffers take_filled_buffers();

// False if the buffer ends in something that is not a record.
template <class Visit>
bool for_each_record(const Cupti& cupti, std::uint8_t* data, std::size_t size, Visit visit) {
  CUpti_Activity* record = nullptr;
  CUptiResult result = CUPTI_SUCCESS;
  while ((result = cupti.next_record(data, size, &record)) == CUPTI_SUCCESS) visit(*record);
  return result == CUPTI_ERROR_MAX_LIMIT_REACHED;
}

}  // namespace streamcheck::injection

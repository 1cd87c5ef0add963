#pragma once

// The bytes that a copy reads or writes in the host's memory.

#include <cstddef>

namespace streamcheck::intervene {

struct Span {
  char* begin = nullptr;
  char* end = nullptr;

  std::size_t size() const { return end - begin; }
  bool overlaps(const Span& other) const { return begin < other.end && other.begin < end; }
  bool contains(const Span& other) const { return begin <= other.begin && other.end <= end; }
};

struct HostSide {
  char* first = nullptr;  // null for a copy between devices, or within the host
  bool written = false;   // by a download
  std::size_t width = 0;
  std::size_t rows = 1;
  std::size_t pitch = 0;
  std::size_t slices = 1;
  std::size_t slice_pitch = 0;

  bool is_empty() const { return first == nullptr || width == 0 || rows == 0 || slices == 0; }
  char* row(std::size_t slice, std::size_t index) const {
    return first + slice * slice_pitch + index * pitch;
  }
  Span span() const { return {first, row(slices - 1, rows - 1) + width}; }
};

}  // namespace streamcheck::intervene

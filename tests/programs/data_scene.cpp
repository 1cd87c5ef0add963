// Scenes whose point is which memory they use.

#include <unistd.h>

#include <cstring>
#include <string_view>
#include <vector>

#include "tests/programs/gpu.h"
#include "tests/programs/scenes.h"

namespace {

constexpr int kSteps = 12;
constexpr std::size_t kBytes = 4096;
constexpr std::string_view kContents = "confidential";

// Only the kernel reads it. With a protected page, that would fail.
void print_from(const void* buffer) {
  if (write(STDOUT_FILENO, buffer, kContents.size()) != std::ssize(kContents)) std::abort();
}

}  // namespace

// Each step uploads the same bytes, and waits for a download. The host reads that never (0), after
// the wait (1) or before it (2).
void results(long reads) {
  const Gpu gpu;
  const std::array streams{Gpu::stream(), Gpu::stream()};
  std::array<CUdeviceptr, 2> outputs{};
  CUdeviceptr table = 0;
  void* source = nullptr;
  void* result = nullptr;
  check(cuMemAlloc(&table, kBytes));  // <- table
  for (CUdeviceptr& output : outputs) check(cuMemAlloc(&output, 2 * kBytes));
  check(cuMemHostAlloc(&source, kBytes, 0));
  check(cuMemHostAlloc(&result, kBytes, 0));
  std::memcpy(source, kContents.data(), kContents.size());
  for (int step = 0; step < kSteps; ++step) {
    CUstream stream = streams.at(step % 2);
    check(cuMemcpyHtoDAsync(table, source, kBytes, stream));
    LAUNCH(gpu.blend, stream, 5000, &table, &outputs.at(step % 2));
    check(cuMemcpyDtoHAsync(result, table, kBytes, stream));
    if (reads == 2) print_from(result);
    check(cuStreamSynchronize(stream));
    if (reads == 1) print_from(result);
  }
  check(cuCtxSynchronize());
}

// The bytes are all new, then the same, and then new in one place only.
void large_uploads(long /*number*/) {
  const Gpu gpu;
  std::vector<char> source(kBytes * kBytes);
  CUdeviceptr device = 0;
  check(cuMemAlloc(&device, source.size()));
  for (int step = 0; step < 3 * kSteps; ++step) {
    if (step < kSteps) std::memset(source.data(), step, source.size());
    if (step >= 2 * kSteps) ++source[kBytes];
    check(cuMemcpyHtoD(device, source.data(), source.size()));
  }
}

// One stream reads what another wrote, with or without a wait for it.
void hand_over(long waits) {
  const Gpu gpu;
  CUstream producer = Gpu::stream();
  CUstream consumer = Gpu::stream();
  CUevent written = nullptr;
  CUdeviceptr input = 0;
  CUdeviceptr shared = 0;
  CUdeviceptr output = 0;
  check(cuEventCreate(&written, 0));
  check(cuMemAlloc(&input, kBytes));
  check(cuMemAlloc(&shared, kBytes));  // <- shared
  check(cuMemAlloc(&output, kBytes));
  for (int step = 0; step < kSteps; ++step) {
    LAUNCH(gpu.blend, producer, 1000, &input, &shared);  // <- writer
    check(cuEventRecord(written, producer));
    if (waits != 0) check(cuStreamWaitEvent(consumer, written, 0));
    LAUNCH(gpu.blend, consumer, 1000, &shared, &output);  // <- reader
    check(cuCtxSynchronize());
  }
  CUdeviceptr unknown = 0x5ec2e75ec2e7;
  CUdeviceptr null = 0;
  LAUNCH(gpu.blend, producer, 0, &unknown, &null);
  check(cuCtxSynchronize());
}

// `fixable NAME [VARIANT]`: faults that `try` can mend from outside, and some that look alike and
// must be left. Each downloads bytes that depend on its work, and prints their sum.

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "tests/programs/gpu.h"

namespace {

using Byte = unsigned char;

constexpr int kSteps = 24;
constexpr std::uint32_t kKernel = 1000;
constexpr std::size_t kSmall = 4096;
constexpr std::size_t kLarge = std::size_t{1} << 18;

CUdeviceptr device_buffer(std::size_t bytes) {
  CUdeviceptr buffer = 0;
  check(cuMemAlloc(&buffer, bytes));
  return buffer;
}

std::span<Byte> pinned_buffer(std::size_t bytes) {
  void* buffer = nullptr;
  check(cuMemHostAlloc(&buffer, bytes, 0));
  return {static_cast<Byte*>(buffer), bytes};
}

long sum_of(std::span<const Byte> bytes) { return std::accumulate(bytes.begin(), bytes.end(), 0L); }

void ignore(long /*value*/) {}

// A stream, with buffers that only it uses.
struct Lane {
  CUstream stream = Gpu::stream();
  CUdeviceptr in = device_buffer(kLarge);
  CUdeviceptr out = device_buffer(kLarge);
};

struct Scene {
  explicit Scene(std::string chosen) : variant(std::move(chosen)) {
    for (const Lane& lane : lanes) {
      check(cuMemsetD8(lane.in, 1, kLarge));
      check(cuMemsetD8(lane.out, 2, kLarge));
    }
    LAUNCH(gpu.spin, nullptr, 0);
    LAUNCH(gpu.blend, nullptr, 0, &lanes[0].in, &lanes[0].out);
    check(cuCtxSynchronize());
  }

  Lane& lane(int step) { return lanes[step % lanes.size()]; }
  Byte* slot(int step) const { return &results[step * kSmall]; }
  void compute(Lane& on) const { LAUNCH(gpu.blend, on.stream, kKernel, &on.in, &on.out); }

  std::string variant;
  Gpu gpu;
  std::array<Lane, 4> lanes;
  std::span<Byte> results = pinned_buffer(kSteps * kSmall);
  long sum = 0;
};

// "unset" counts on new memory being zero, which reuse breaks.
void frees(Scene& scene) {
  for (int step = 0; step < kSteps; ++step) {
    Lane& lane = scene.lane(step);
    CUdeviceptr scratch = 0;
    check(cuMemAlloc(&scratch, kSmall));
    if (scene.variant != "unset") check(cuMemsetD8Async(scratch, step, kSmall, lane.stream));
    LAUNCH(scene.gpu.blend, lane.stream, kKernel, &lane.in, &scratch);
    check(cuMemcpyDtoHAsync(scene.slot(step), scratch, kSmall, lane.stream));
    check(cuMemsetD8Async(scratch, 255, kSmall, lane.stream));
    check(cuMemFree(scratch));  // <- frees
  }
}

void pins(Scene& scene) {
  std::vector<std::vector<Byte>> own(scene.lanes.size(), std::vector<Byte>(kLarge, 3));
  for (int step = 0; step < kSteps; ++step) {
    void* staging = own[step % own.size()].data();
    if (scene.variant == "registered") {
      check(cuMemHostRegister(staging, kLarge, 0));
      scene.compute(scene.lane(step));
      check(cuMemHostUnregister(staging));  // <- registered
    } else {
      check(cuMemHostAlloc(&staging, kLarge, 0));
      scene.compute(scene.lane(step));
      check(cuMemFreeHost(staging));  // <- pins
    }
  }
}

// With "needed", the default stream's kernel reads what the others write, and they what it does.
void default_stream(Scene& scene) {
  const bool needed = scene.variant == "needed";
  Lane shared;
  for (int step = 0; step < kSteps; ++step) {
    Lane& lane = scene.lane(step);
    LAUNCH(scene.gpu.blend, lane.stream, kKernel, needed ? &shared.out : &lane.in, &lane.out);
    CUdeviceptr* from = needed ? &lane.out : &shared.in;
    LAUNCH(scene.gpu.blend, nullptr, 1, from, &shared.out);  // <- default-stream
  }
}

// As a static runtime finds it: the lookup function by dlsym, then itself, then the sync.
decltype(&cuStreamSynchronize) look_up_sync(cuuint64_t flags) {
  void* found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  const auto look_up = [&](const char* name) {
    check(
        reinterpret_cast<decltype(&cuGetProcAddress)>(found)(name, &found, 12000, flags, nullptr));
  };
  look_up("cuGetProcAddress");
  look_up("cuStreamSynchronize");
  return reinterpret_cast<decltype(&cuStreamSynchronize)>(found);
}

// With "read" and its like the host uses each result at once, which no recording shows. With
// "needed" one does, since each result replaces the last. A "neighbour" only shares its page.
void syncs(Scene& scene) {
  auto* sync = &cuStreamSynchronize;
  if (scene.variant == "looked-up") sync = look_up_sync(CU_GET_PROC_ADDRESS_LEGACY_STREAM);
  if (scene.variant == "per-thread")
    sync = look_up_sync(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  const bool needed = scene.variant == "needed";
  const int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
  for (int step = 0; step < kSteps; ++step) {
    Lane& lane = scene.lane(step);
    Byte* slot = scene.slot(needed ? 0 : step);
    check(cuMemsetD8Async(lane.out, scene.variant == "random" ? getpid() : step, kSmall,
                          lane.stream));
    scene.compute(lane);
    check(cuMemcpyDtoHAsync(slot, lane.out, kSmall / 2, lane.stream));
    check(sync(lane.stream));  // <- syncs
    if (scene.variant == "unrelated-wait") {
      usleep(2 * kKernel);
      check(cuStreamQuery(scene.lane(step + 1).stream));
    }
    if (scene.variant.starts_with("neighbour")) slot[kSmall - 1] = 1;
    if (scene.variant == "written") ignore(write(sink, slot, 1));
    if (needed || scene.variant == "read" || scene.variant == "neighbour-read" ||
        scene.variant == "unrelated-wait")
      ignore(*static_cast<volatile Byte*>(slot));
    if (needed) scene.sum += slot[0];
  }
  // The same function, from a line that must stay as it is.
  scene.compute(scene.lanes[0]);
  check(sync(scene.lanes[0].stream));
  check(cuStreamQuery(scene.lanes[0].stream));
}

void downloads(Scene& scene) {
  void* first = nullptr;
  {
    std::vector<Byte> host(kSteps * kLarge);
    for (int step = 0; step < kSteps; ++step) {
      Lane& lane = scene.lane(step);
      scene.compute(lane);
      Byte* slice = &host[step * kLarge];
      check(cuMemcpyDtoHAsync(slice, lane.out, kLarge, lane.stream));  // <- downloads
      if (scene.variant == "read") ignore(*static_cast<volatile Byte*>(slice));
    }
    check(cuCtxSynchronize());
    // It begins in one slice and ends in the next.
    check(cuMemcpyHtoD(scene.lanes[0].out, &host[kLarge / 2], kLarge));
    scene.sum += sum_of(host);
    first = &host[4 * kLarge];
  }
  // Memory that was given back must not stay pinned.
  unsigned int type = 0;
  void* answer = &type;
  CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  check(cuPointerGetAttributes(1, &asked, &answer, reinterpret_cast<CUdeviceptr>(first)));
  if (type != 0) std::exit(3);
}

// Each upload's source is spoiled as soon as the call returns.
void uploads(Scene& scene) {
  const bool blocking = scene.variant == "blocking";
  const std::size_t bytes = blocking ? kSmall : kLarge;
  std::vector<Byte> host(kSteps * bytes, 5);
  for (int step = 0; step < kSteps; ++step) {
    Lane& lane = scene.lane(step);
    Byte* from = &host[step * bytes];
    if (blocking) {
      check(cuMemcpyHtoD(lane.in, from, bytes));  // <- blocking
    } else {
      scene.compute(lane);
      check(cuMemcpyHtoDAsync(lane.in, from, bytes, lane.stream));  // <- uploads
      check(cuStreamSynchronize(lane.stream));
    }
    std::fill_n(from, bytes, 0);
    if (blocking) scene.compute(lane);
    check(cuMemcpyDtoHAsync(scene.slot(step), lane.in, kSmall, lane.stream));
  }
}

// It names the library in which this program's next `free` is.
void next_symbol(Scene& /*scene*/) {
  Dl_info next{};
  dladdr(dlsym(RTLD_NEXT, "free"), &next);
  std::puts(next.dli_fname);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(Scene&)> scenes{{"frees", frees},
                                                       {"pins", pins},
                                                       {"default-stream", default_stream},
                                                       {"syncs", syncs},
                                                       {"uploads", uploads},
                                                       {"downloads", downloads},
                                                       {"next-symbol", next_symbol}};
  const auto chosen = scenes.find(argc > 1 ? argv[1] : "");
  if (chosen == scenes.end()) return 2;
  Scene scene(argc > 2 ? argv[2] : "");
  std::ranges::fill(scene.results, 0);
  if (scene.variant == "mapped") {
    auto mapped = reinterpret_cast<CUdeviceptr>(scene.results.data());
    LAUNCH(scene.gpu.blend, nullptr, 0, &mapped, &scene.lanes[0].out);
    check(cuCtxSynchronize());
  }
  chosen->second(scene);
  check(cuCtxSynchronize());
  std::vector<Byte> last(kSmall);
  check(cuMemcpyDtoH(last.data(), scene.lanes[0].out, kSmall));
  std::printf("sum %ld\n", scene.sum + sum_of(scene.results) + sum_of(last));
}

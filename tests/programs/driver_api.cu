// A program that uses the driver API alone, and syncs after each launch. With --two-contexts, two
// contexts take turns on the GPU instead.

#include <cuda.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr const char* kSpinOneMillisecond = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry spin() {
  .reg .u64 %end, %now;
  .reg .pred %more;
  mov.u64 %end, %globaltimer;
  add.u64 %end, %end, 1000000;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %more, %now, %end;
  @%more bra again;
  ret;
})";

void check(CUresult status) {
  if (status == CUDA_SUCCESS) return;
  std::fprintf(stderr, "CUDA error %d\n", status);
  std::exit(1);
}

struct Lane {
  CUcontext context = nullptr;
  CUfunction spin = nullptr;
  CUstream stream = nullptr;
};

Lane make_lane(bool own_context) {
  Lane lane;
  if (!own_context) {
    check(cuDevicePrimaryCtxRetain(&lane.context, 0));
  } else {
#if CUDA_VERSION >= 13000
    check(cuCtxCreate(&lane.context, nullptr, 0, 0));
#else
    check(cuCtxCreate(&lane.context, 0, 0));
#endif
  }
  check(cuCtxSetCurrent(lane.context));
  CUmodule module = nullptr;
  check(cuModuleLoadData(&module, kSpinOneMillisecond));
  check(cuModuleGetFunction(&lane.spin, module, "spin"));
  check(cuStreamCreate(&lane.stream, CU_STREAM_NON_BLOCKING));
  return lane;
}

}  // namespace

int main(int argc, char** /*argv*/) {
  const bool two_contexts = argc > 1;
  check(cuInit(0));
  const std::array lanes{make_lane(false), make_lane(two_contexts)};
  for (int i = 0; i < 32; ++i) {
    const Lane& lane = lanes[i % 2];
    check(cuCtxSetCurrent(lane.context));
    check(cuLaunchKernel(lane.spin, 1, 1, 1, 32, 1, 1, 0, lane.stream, nullptr, nullptr));
    if (!two_contexts) check(cuStreamSynchronize(lane.stream));  // <- host-sync
  }
  for (const Lane& lane : lanes) {
    check(cuCtxSetCurrent(lane.context));
    check(cuCtxSynchronize());
  }
}

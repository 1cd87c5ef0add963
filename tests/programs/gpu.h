#pragma once

// The little CUDA that test programs need, through the driver API alone, so that the same binary
// runs on a GPU and on the stand-in.

#include <cuda.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

inline void check(CUresult status) {
  if (status == CUDA_SUCCESS) return;
  std::printf("CUDA error %d\n", status);
  std::exit(1);
}

class Gpu {
 public:
  Gpu() {
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context_, 0));
    use();
    CUmodule module = nullptr;
    check(cuModuleLoadData(&module, kKernels));
    check(cuModuleGetFunction(&spin, module, "spin"));
    check(cuModuleGetFunction(&endure, module, "endure"));
    check(cuModuleGetFunction(&crash, module, "crash"));
    check(cuModuleGetFunction(&blend, module, "_Z5blendjPKiPi"));
  }

  // Once on each thread.
  void use() const { check(cuCtxSetCurrent(context_)); }

  static CUstream stream(unsigned int flags = CU_STREAM_DEFAULT) {
    CUstream made = nullptr;
    check(cuStreamCreate(&made, flags));
    return made;
  }

  CUfunction spin = nullptr;
  CUfunction endure = nullptr;  // the same under another name
  CUfunction crash = nullptr;   // writes to address 0
  CUfunction blend = nullptr;   // spins too, and is given a `const int*` and an `int*`

 private:
#define SPINNING(name, more)                                            \
  ".visible .entry " name "(.param .u32 us" more                        \
  ") { .reg .u32 %n; .reg .u64 %end, %now; .reg .pred %more;\n"         \
  "ld.param.u32 %n, [us]; mov.u64 %now, %globaltimer;\n"                \
  "mad.wide.u32 %end, %n, 1000, %now;\n"                                \
  "again: mov.u64 %now, %globaltimer; setp.lt.u64 %more, %now, %end;\n" \
  "@%more bra again; ret; }\n"
  static constexpr const char* kKernels =
      ".version 7.0\n.target sm_75\n.address_size 64\n" SPINNING("spin", "") SPINNING("endure", "")
 SPINNING("_Z5blendjPKiPi", ", .param .u64 from, .param .u64 to")
      ".visible .entry crash(.param .u32 us) { .reg .u64 %at; mov.u64 %at, 0;\n"
      "st.global.u64 [%at], %at; ret; }\n";
#undef SPINNING

  CUcontext context_ = nullptr;
};

// A macro, so that the call is on the line that uses it. Any pointers follow, by their addresses.
#define LAUNCH(kernel, stream, microseconds, ...)                                           \
  do {                                                                                      \
    std::uint32_t length = (microseconds);                                                  \
    std::array<void*, 3> arguments{&length, __VA_ARGS__};                                   \
    check(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, arguments.data(), nullptr)); \
  } while (false)

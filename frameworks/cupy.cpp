#include "frameworks/library.h"

namespace streamcheck {

Library cupy() {
  using enum Idiom;
  using enum Remedy;
  constexpr std::string_view kPin =
      "keep the host array in pinned memory (cupyx.empty_pinned), and copy with .set() or "
      ".get(out=..., blocking=False)";
  return {.name = "CuPy",
          .is_framework = true,
          .paths = {"/cupy/", "/cupy_backends/"},
          .marks = {{Chore::kCompiling, "/cupy/cuda/compiler.py"}},
          .fixes = {{{kPinUpload, kNone}, kPin},
                    {{kPinDownload, kNone}, kPin},
                    {{kDropSync, kNone},
                     "keep the value on the GPU, and test or print it only every few dozen steps; "
                     "`if array:`, float() and .get() all wait"},
                    {{kLeaveDefaultStream, kNone},
                     "run it inside `with stream:`, on a cupy.cuda.Stream() of its own"},
                    {{kUseGraphs, kNone},
                     "merge the operations with cupy.fuse, or capture them as a CUDA graph with "
                     "Stream.begin_capture"}}};
}

}  // namespace streamcheck

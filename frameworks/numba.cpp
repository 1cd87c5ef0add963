#include "frameworks/library.h"

namespace streamcheck {

Library numba() {
  constexpr std::string_view kPin =
      "keep the host array in pinned memory (cuda.pinned_array), and pass stream= to the copy";
  return {.name = "Numba",
          .is_framework = true,
          .paths = {"/numba/", "/numba_cuda/"},
          .marks = {{Chore::kCompiling, "/numba", "compile"}},
          .fixes = {{{Remedy::kPinUpload, Idiom::kNone}, kPin},
                    {{Remedy::kPinDownload, Idiom::kNone}, kPin}}};
}

}  // namespace streamcheck

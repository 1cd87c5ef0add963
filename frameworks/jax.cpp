#include "frameworks/library.h"

namespace streamcheck {

Library jax() {
  return {
      .name = "JAX",
      .is_framework = true,
      .paths = {"/jax/", "/jaxlib/", "/jax_plugins/"},
      .marks = {{Chore::kCompiling, "/jax/_src/compiler.py"},
                {Chore::kCompiling, "/jax/_src/interpreters/partial_eval.py", "trace_to_jaxpr"},
                {Chore::kCompiling, "/jax/_src/interpreters/mlir.py", "lower_jaxpr_to_module"},
                {Chore::kCheckpoint, "/orbax/checkpoint/"}},
      .waits_without_cuda = true,
      .fixes = {{{Remedy::kUseGraphs, Idiom::kNone}, "put more of the step inside one jax.jit"},
                {{Remedy::kDropSync, Idiom::kNone},
                 "keep the array on the GPU, and read it a step later or after the loop; float(), "
                 "print(), np.asarray() and block_until_ready() all wait"},
                {{Remedy::kCompileOnce, Idiom::kNone},
                 "run with JAX_EXPLAIN_CACHE_MISSES=1 to see why it compiles again. Pad sizes to a "
                 "few fixed ones, and call jax.jit once, outside the loop"}}};
}

}  // namespace streamcheck

// NVIDIA's math libraries. Making a handle allocates memory, and destroying one frees it and syncs
// the device, none of which the user's line shows.

#include "frameworks/library.h"

namespace streamcheck {
namespace {

Library with_handle(std::string_view name, std::string_view binary, Library::Texts functions,
                    std::string_view fix) {
  return {.name = name,
          .paths = {binary},
          .idioms = {{Idiom::kHandle, std::move(functions)}},
          .fixes = {{{Remedy::kReuseAllocations, Idiom::kHandle}, fix}}};
}

}  // namespace

Library cublas() {
  Library library =
      with_handle("cuBLAS", "/libcublas",
                  {"cublasCreate", "cublasDestroy", "cublasLtCreate", "cublasLtDestroy"},
                  "call cublasCreate once for each thread, and keep the handle");
  library.fixes[{Remedy::kDropSync, Idiom::kNone}] =
      "keep the scalar on the GPU with cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE), "
      "and read it back only every few iterations";
  library.kernel_operands = {{"nvjet_", "rrw="}};
  return library;
}

Library cudnn() {
  return with_handle("cuDNN", "/libcudnn", {"cudnnCreate", "cudnnDestroy"},
                     "call cudnnCreate once for each thread, and keep the handle");
}

Library cufft() {
  return with_handle("cuFFT", "/libcufft", {"cufftPlan", "cufftMakePlan", "cufftDestroy"},
                     "make the plan once for each size, and keep it");
}

Library curand() {
  return with_handle("cuRAND", "/libcurand", {"curandCreateGenerator", "curandDestroyGenerator"},
                     "create the generator once, and keep it");
}

Library cusolver() {
  return with_handle(
      "cuSOLVER", "/libcusolver",
      {"cusolverDnCreate", "cusolverDnDestroy", "cusolverSpCreate", "cusolverSpDestroy"},
      "create the cuSOLVER handle once for each thread, and keep it");
}

Library cusparse() {
  Library library = with_handle("cuSPARSE", "/libcusparse", {"cusparseCreate", "cusparseDestroy"},
                                "call cusparseCreate once for each thread, and keep the handle");
  library.fixes[{Remedy::kDropSync, Idiom::kNone}] =
      "keep the result on the GPU with cusparseSetPointerMode(handle, "
      "CUSPARSE_POINTER_MODE_DEVICE), and read it back only when the host needs it";
  return library;
}

}  // namespace streamcheck

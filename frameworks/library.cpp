#include "frameworks/library.h"

#include <algorithm>
#include <array>

namespace streamcheck {

Library pytorch();
Library cupy();
Library numba();
Library jax();
Library nccl();
Library mpi();
Library python();
Library native_runtimes();
Library thrust();
Library cublas();
Library cudnn();
Library cufft();
Library curand();
Library cusolver();
Library cusparse();

std::span<const Library> known_libraries() {
  // Never destroyed: the recorder still writes stacks while the program's statics are.
  static const auto* const kAll = new std::vector<Library>{
      pytorch(),
      cupy(),
      numba(),
      jax(),
      {.name = "Triton",
       .paths = {"/triton/"},
       .generated_paths = {"/.triton/"},
       .marks = {{Chore::kCompiling, "/triton/compiler/"},
                 {Chore::kCompiling, "/triton/runtime/autotuner.py", "_bench"}}},
      cublas(),
      cudnn(),
      cufft(),
      curand(),
      cusolver(),
      cusparse(),
      nccl(),
      mpi(),
      python(),
      native_runtimes(),
      {.name = "RCCL", .paths = {"/librccl"}, .communication_kernels = {"rccl", "mscclKernel"}},
      {.name = "DeepEP", .communication_kernels = {"deep_ep::intranode::", "deep_ep::internode"}},
      {.name = "NVSHMEM",
       .paths = {"/libnvshmem"},
       .communication_kernels = {"nvshmemi_", "barrier_on_stream_kernel"}},
      {.name = "SGLang",
       .step_ranges = {"step["},
       .communication_kernels = {"sglang::cross_device_reduce"}},
      {.name = "vLLM",
       .step_ranges = {"execute_"},
       .communication_kernels = {"vllm::cross_device_reduce"}},
      thrust(),
      {.name = "CUB", .header_folder = "cub", .scope = "cub::"},
      {.name = "libcu++", .header_folder = "cuda/std", .scope = "cuda::std::"}};
  return *kAll;
}

bool is_communication_kernel(std::string_view name) {
  if (constexpr std::string_view kType = "void "; name.starts_with(kType))
    name.remove_prefix(kType.size());
  return std::ranges::any_of(known_libraries(), [&](const Library& library) {
    return std::ranges::any_of(library.communication_kernels,
                               [&](std::string_view start) { return name.starts_with(start); });
  });
}

std::string_view operand_letters(std::string_view kernel) {
  for (const Library& library : known_libraries()) {
    for (const auto& [part, letters] : library.kernel_operands) {
      if (kernel.find(part) != std::string_view::npos) return letters;
    }
  }
  return {};
}

bool is_backward_operator(std::string_view name) {
  return std::ranges::any_of(known_libraries(), [&](const Library& library) {
    return !library.backward_operator.empty() && name.starts_with(library.backward_operator);
  });
}

Chore chore_of(std::string_view path, std::string_view function) {
  Chore chore = Chore::kOther;
  for (const Library& library : known_libraries()) {
    for (const Library::Mark& mark : library.marks) {
      if (path.find(mark.path) != std::string_view::npos &&
          function.find(mark.function) != std::string_view::npos)
        chore = std::min(chore, mark.chore);
    }
  }
  return chore;
}

std::span<const Launcher> known_launchers() {
  // torchrun, Open MPI, MPICH, Slurm.
  static constexpr auto kAll =
      std::to_array<Launcher>({{"RANK", "WORLD_SIZE"},
                               {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                               {"PMI_RANK", "PMI_SIZE"},
                               {"SLURM_PROCID", "SLURM_NTASKS"}});
  return kAll;
}

}  // namespace streamcheck

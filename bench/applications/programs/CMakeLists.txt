# The sizes are chosen for Hopper. From PTX the driver would compile the kernels inside the recorded
# run, and might give `persistent_grid` another number of registers.
set(STREAMCHECK_BENCH_ARCHITECTURES "75-virtual;90-real" CACHE STRING
  "GPUs to build the benchmark's applications for")
# -O3 unrolls the short loops, which gives one line's calls several stacks and so other steps.
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")

set(programs calls copies services solvers streams waits)
streamcheck_find_cuda_libraries(cublas cublas)
if(cublas)
  list(APPEND programs libraries)
else()
  message(STATUS "No cuBLAS: the benchmark will lack the cases of libraries.cu")
endif()

foreach(name IN LISTS programs)
  streamcheck_cuda_program(${name} ${folder}/programs tests)
endforeach()
set_target_properties(${programs} PROPERTIES CUDA_ARCHITECTURES "${STREAMCHECK_BENCH_ARCHITECTURES}")
add_custom_target(applications DEPENDS ${programs})

if(cublas)
  streamcheck_link_cuda_libraries(libraries ${cublas})
endif()

# libraries.cu is shipped even if it was not built, for its marked lines.
file(GLOB sources CONFIGURE_DEPENDS *.cuh *.py)
streamcheck_ship(${folder}/programs tests ${sources} libraries.cu)

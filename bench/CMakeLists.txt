set(folder libexec/streamcheck/bench)
add_executable(make_trace make_trace.cpp)
target_link_libraries(make_trace PRIVATE streamcheck_trace)
set_target_properties(make_trace PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
if(NOT TARGET cupti_headers)
  return()
endif()

streamcheck_cuda_program(workloads ${folder} tests)
streamcheck_ship(${folder} tests accuracy.py common.py recording.py torch_step.py turn_taking.py)

add_library(floor MODULE floor.cpp)
target_link_libraries(floor PRIVATE cupti_headers streamcheck_protocol streamcheck_trace)
target_link_options(floor PRIVATE LINKER:--gc-sections LINKER:-z,defs)
set_target_properties(floor PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
install(TARGETS floor LIBRARY DESTINATION ${folder} COMPONENT tests)

add_subdirectory(applications)

# Builds a CUDA program into FOLDER, which is the same in the build and in the installed folder.
function(streamcheck_cuda_program name folder)
  add_executable(${name} ${name}.cu)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/examples")
  target_compile_options(${name} PRIVATE -g "-Xcompiler=-Wall,-Wextra"
    "$<$<BOOL:${STREAMCHECK_WERROR}>:-Xcompiler=-Werror;-Werror=all-warnings>")
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
  # With its source, which reports quote and the GPU suite reads.
  configure_file(${name}.cu "${PROJECT_BINARY_DIR}/${folder}/${name}.cu" COPYONLY)
  install(TARGETS ${name} RUNTIME DESTINATION ${folder} COMPONENT examples)
  install(FILES ${name}.cu DESTINATION ${folder} COMPONENT examples)
endfunction()

file(GLOB examples CONFIGURE_DEPENDS *.cu)
foreach(source IN LISTS examples)
  get_filename_component(name "${source}" NAME_WE)
  streamcheck_cuda_program(${name} libexec/streamcheck/examples)
endforeach()
install(FILES example.cuh DESTINATION libexec/streamcheck/examples COMPONENT examples)

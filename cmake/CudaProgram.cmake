# Builds NAME.cu into FOLDER, which is the same in the build and in the installed folder.
function(streamcheck_cuda_program name folder component)
  add_executable(${name} ${name}.cu)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/examples")
  target_compile_options(${name} PRIVATE -g "-Xcompiler=-Wall,-Wextra"
    "$<$<BOOL:${STREAMCHECK_WERROR}>:-Xcompiler=-Werror;-Werror=all-warnings>")
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
  install(TARGETS ${name} RUNTIME DESTINATION ${folder} COMPONENT ${component})
  # With its source, whose marked lines the GPU suite reads.
  streamcheck_ship(${folder} ${component} ${name}.cu)
endfunction()

# Puts files into FOLDER of both the build and the installed folder.
function(streamcheck_ship folder component)
  foreach(file IN LISTS ARGN)
    get_filename_component(name "${file}" NAME)
    configure_file("${file}" "${PROJECT_BINARY_DIR}/${folder}/${name}" COPYONLY)
  endforeach()
  install(FILES ${ARGN} DESTINATION ${folder} COMPONENT ${component})
endfunction()

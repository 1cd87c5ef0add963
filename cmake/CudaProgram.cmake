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

# Sets RESULT to the toolkit's libraries of these names, or to nothing if one is missing.
function(streamcheck_find_cuda_libraries result)
  set(found)
  foreach(name IN LISTS ARGN)
    string(TOUPPER "${name}_LIBRARY" variable)
    find_library(${variable} ${name} HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} "${cuda_bin}/../lib64")
    if(NOT ${variable})
      set(${result} "" PARENT_SCOPE)
      return()
    endif()
    list(APPEND found "${${variable}}")
  endforeach()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

# They are too large to travel with the installed folder, so they come from the machine's toolkit.
function(streamcheck_link_cuda_libraries target first)
  target_link_libraries(${target} PRIVATE "${first}" ${ARGN})
  get_filename_component(toolkit "${first}" DIRECTORY)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${toolkit};/usr/local/cuda/lib64")
endfunction()

# Puts files into FOLDER of both the build and the installed folder.
function(streamcheck_ship folder component)
  foreach(file IN LISTS ARGN)
    get_filename_component(name "${file}" NAME)
    configure_file("${file}" "${PROJECT_BINARY_DIR}/${folder}/${name}" COPYONLY)
  endforeach()
  install(FILES ${ARGN} DESTINATION ${folder} COMPONENT ${component})
endfunction()

# streamcheck_embed(TARGET HEADER VARIABLE FILE...) lets TARGET include "embedded/HEADER.h", where
# streamcheck::embedded::VARIABLE is an array of {name, text}, one for each file. A name has no
# folder and no extension.
function(streamcheck_embed target header variable)
  set(entries "")
  foreach(file IN LISTS ARGN)
    get_filename_component(name "${file}" NAME_WE)
    file(READ "${file}" text)
    string(APPEND entries "    File{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  configure_file("${PROJECT_SOURCE_DIR}/cmake/embedded.h.in"
                 "${PROJECT_BINARY_DIR}/generated/embedded/${header}.h" @ONLY)
  target_include_directories(${target} SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/generated")
endfunction()

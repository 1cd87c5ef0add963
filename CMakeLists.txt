cmake_minimum_required(VERSION 3.22)
project(streamcheck VERSION 0.1.0 LANGUAGES C CXX)

option(STREAMCHECK_TESTS "Build the tests" ON)
option(STREAMCHECK_CUDA "Build the recorder and the examples if there is a CUDA toolkit" ON)
option(STREAMCHECK_WERROR "Treat compiler warnings as errors" OFF)
option(STREAMCHECK_PORTABLE "Need no C++ runtime where it runs, as the packages do" OFF)
option(STREAMCHECK_FUZZ "Build the fuzzer; needs Clang" OFF)
set(STREAMCHECK_SANITIZE "" CACHE STRING "A value for -fsanitize, such as thread")

set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-ffunction-sections>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  # GCC 12 sees an impossible overlap in `"x" + std::string` (its bug 105329).
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>")
endif()
if(STREAMCHECK_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>")
endif()
if(STREAMCHECK_SANITIZE)
  # Without the build folder's name in its lines, an object can come from another checkout's cache.
  set(sanitizing -fsanitize=${STREAMCHECK_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
    -O1 -g1 "-fdebug-prefix-map=${PROJECT_BINARY_DIR}=.")
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizing}>")
  add_link_options(-fsanitize=${STREAMCHECK_SANITIZE})
endif()
# Call sites are matched to binaries by build id.
add_link_options(LINKER:--build-id)

include(cmake/Dependencies.cmake)
set(fmt_library fmt::fmt)
set(spdlog_library spdlog::spdlog)
if(STREAMCHECK_PORTABLE)
  set(fmt_library fmt::fmt-header-only)
  set(spdlog_library spdlog::spdlog_header_only)
  add_link_options(-static-libstdc++ -static-libgcc LINKER:--as-needed)
endif()
include(cmake/CudaProgram.cmake)
include(cmake/Embed.cmake)

# Precompiles the standard headers that most files read, and any others that are named.
function(streamcheck_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <filesystem> <functional> <map> <memory>
    <optional> <ranges> <set> <string> <variant> <vector> ${ARGN})
  # Without it, ccache cannot cache what uses them.
  target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>")
endfunction()

# A static library of all sources in the calling folder and below it, but for those after EXCEPT.
function(streamcheck_library name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" EXCEPT)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
  list(REMOVE_ITEM sources "" ${_EXCEPT})
  add_library(${name} STATIC ${sources})
endfunction()

# A library that is loaded into the user's program, and exports what exports.map lists. The program
# may bring its own SQLite and C++ runtime, so ours are linked in and hidden. The library owns exit
# handlers, so it must never be unloaded.
function(streamcheck_guest_library name)
  target_link_options(${name} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
    LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete)
  if(NOT STREAMCHECK_SANITIZE)
    target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs)
  endif()
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/streamcheck")
  install(TARGETS ${name} LIBRARY DESTINATION lib)
endfunction()

add_subdirectory(base)
add_subdirectory(frameworks)
add_subdirectory(trace)
add_subdirectory(protocol)
add_subdirectory(analyzer)
add_subdirectory(src)
if(TARGET cupti_headers)
  add_subdirectory(injection)
  add_subdirectory(intervene)
endif()
if(CMAKE_CUDA_COMPILER)
  add_subdirectory(examples)
endif()
if(STREAMCHECK_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(STREAMCHECK_TESTS)
  add_subdirectory(bench)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/InstallLibraries.cmake)
add_subdirectory(packaging)

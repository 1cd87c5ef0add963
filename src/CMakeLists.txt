streamcheck_library(streamcheck_command EXCEPT allocation.cpp main.cpp)
streamcheck_precompile(streamcheck_command <fmt/format.h>)
target_link_libraries(streamcheck_command
  PUBLIC streamcheck_analyzer streamcheck_protocol
  PRIVATE CLI11::CLI11 ${spdlog_library} nlohmann_json::nlohmann_json "${DW_LIBRARY}"
          "${ELF_LIBRARY}")
set_source_files_properties(commands/command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS STREAMCHECK_VERSION="${PROJECT_VERSION}")
file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/docs/causes/*.md")
streamcheck_embed(streamcheck_command pages kPages ${pages})

file(GLOB page CONFIGURE_DEPENDS report/html/page/*.html report/html/page/*.css
  report/html/page/*.js)
streamcheck_embed(streamcheck_command page kPage ${page})

add_executable(streamcheck allocation.cpp main.cpp)
target_link_libraries(streamcheck PRIVATE streamcheck_command)
# RPATH and not RUNPATH, since it must also serve the libraries that those libraries need.
target_link_options(streamcheck PRIVATE LINKER:--disable-new-dtags LINKER:--gc-sections)
set_target_properties(streamcheck PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/streamcheck")
install(TARGETS streamcheck RUNTIME DESTINATION bin)
streamcheck_ship(share/streamcheck Unspecified "${PROJECT_SOURCE_DIR}/examples/demo.sqlite")
if(STREAMCHECK_SANITIZE)
  # With a sanitizer, GCC sees uninitialized members in std::regex (its bug 105562).
  set_source_files_properties(attach/safe_point.cpp check/ignore_file.cpp PROPERTIES
    COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")
endif()

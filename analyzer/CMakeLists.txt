streamcheck_library(streamcheck_analyzer)
streamcheck_precompile(streamcheck_analyzer <fmt/format.h> <future>)
target_link_libraries(streamcheck_analyzer PUBLIC streamcheck_trace)
if(STREAMCHECK_SANITIZE)
  # With a sanitizer, GCC sees uninitialized members in std::regex (its bug 105562).
  set_source_files_properties(data/signature.cpp PROPERTIES
    COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")
endif()

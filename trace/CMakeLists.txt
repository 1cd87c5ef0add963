streamcheck_library(streamcheck_trace)
target_link_libraries(streamcheck_trace
  PUBLIC streamcheck_frameworks tsl::robin_map
  PRIVATE "${SQLITE_ARCHIVE}" ZLIB::ZLIB "${ZSTD_LIBRARY}" m)
if(STREAMCHECK_FUZZ OR STREAMCHECK_SANITIZE MATCHES undefined)
  # RapidJSON adds to a null pointer before it first allocates.
  set_source_files_properties(import/json_events.cpp PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=pointer-overflow)
endif()
streamcheck_embed(streamcheck_trace schema kSchema "${CMAKE_CURRENT_SOURCE_DIR}/format/schema.sql")

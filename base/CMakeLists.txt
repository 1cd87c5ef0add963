streamcheck_library(streamcheck_base)
target_include_directories(streamcheck_base PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(streamcheck_base PUBLIC ${fmt_library} Threads::Threads)

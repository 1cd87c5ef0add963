add_executable(fuzz fuzz.cpp)
target_link_libraries(fuzz PRIVATE streamcheck_command)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

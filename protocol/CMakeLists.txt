streamcheck_library(streamcheck_protocol)
target_link_libraries(streamcheck_protocol PUBLIC streamcheck_base ${CMAKE_DL_LIBS}
  PRIVATE nlohmann_json::nlohmann_json)

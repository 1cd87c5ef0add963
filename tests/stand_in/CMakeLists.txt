add_library(stand_in SHARED activity.cpp callbacks.cpp driver.cpp memory.cpp)
target_include_directories(stand_in PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(stand_in PUBLIC cupti_headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(stand_in PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/stand-in")

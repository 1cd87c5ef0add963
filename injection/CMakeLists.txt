# The library that applies fixes reads stacks in the same way.
set(walking stacks/native_stack.cpp stacks/python_stack.cpp)
add_library(streamcheck_stacks STATIC ${walking})
target_link_libraries(streamcheck_stacks PUBLIC streamcheck_base ${CMAKE_DL_LIBS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
list(REMOVE_ITEM sources ${walking})
add_library(streamcheck_injection MODULE ${sources})
target_link_libraries(streamcheck_injection
  PRIVATE streamcheck_stacks streamcheck_trace streamcheck_protocol cupti_headers)
streamcheck_guest_library(streamcheck_injection)

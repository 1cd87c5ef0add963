file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(streamcheck_intervene MODULE ${sources})
target_link_libraries(streamcheck_intervene
  PRIVATE streamcheck_stacks streamcheck_protocol cupti_headers tsl::robin_map)
streamcheck_guest_library(streamcheck_intervene)
# A hook's address must be ours, whoever else defines its name.
target_link_options(streamcheck_intervene PRIVATE LINKER:-Bsymbolic-functions)
# dlsym must end in a tail call in every kind of build, and sanitizers call it before they are ready.
set_source_files_properties(libc_hooks.cpp PROPERTIES
  COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all;-U_FORTIFY_SOURCE")

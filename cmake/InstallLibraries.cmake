# Installs the shared libraries that streamcheck needs beside it, so that the folder can be moved to
# a machine without them. The C and C++ runtimes are the system's, and CUPTI is the program's.
install(CODE "
  set(command \"$<TARGET_FILE:streamcheck>\")
  set(unwinder \"${UNWIND_LIBRARY}\")" COMPONENT libraries)
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES
    EXECUTABLES "${command}" LIBRARIES "${unwinder}"
    RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  foreach(library IN LISTS libraries unwinder)
    get_filename_component(name "${library}" NAME)
    file(REAL_PATH "${library}" real)
    file(INSTALL "${real}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/streamcheck" RENAME "${name}")
  endforeach()
]] COMPONENT libraries)

configure_file(completion.bash "${PROJECT_BINARY_DIR}/share/bash-completion/completions/streamcheck"
  COPYONLY)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME streamcheck)

set(man_page "${PROJECT_BINARY_DIR}/share/man/man1/streamcheck.1")
add_custom_command(OUTPUT "${man_page}" DEPENDS streamcheck man_page.cmake
  COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:streamcheck>" "-DOUTPUT=${man_page}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/man_page.cmake" VERBATIM)
add_custom_target(man_page ALL DEPENDS "${man_page}")
install(FILES "${man_page}" DESTINATION share/man/man1)

# What a wheel holds. It has the module among Python's packages.
add_custom_target(product)
foreach(part man_page streamcheck_injection streamcheck_intervene null_stream)
  if(TARGET ${part})
    add_dependencies(product ${part})
  endif()
endforeach()
file(GLOB module CONFIGURE_DEPENDS ../python/streamcheck/*.py ../python/streamcheck/py.typed)
streamcheck_ship(share/streamcheck/python/streamcheck module ${module})

set(documents share/doc/streamcheck)
install(FILES ../README.md ../LICENSE THIRD-PARTY.md DESTINATION ${documents})
install(DIRECTORY ../docs DESTINATION ${documents})
# What the manual links to.
install(DIRECTORY ../examples DESTINATION ${documents} FILES_MATCHING REGEX "\\.(cu|cuh|py)$"
  PATTERN __pycache__ EXCLUDE)
foreach(file analyzer/analyze.cpp analyzer/blame/evidence.h analyzer/graph/edits.h
             bench/applications/programs/weight_offload.py trace/format/schema.sql)
  cmake_path(GET file PARENT_PATH folder)
  install(FILES ../${file} DESTINATION ${documents}/${folder})
endforeach()
# The terms of what is bundled or compiled in, as the distribution that built it states them.
foreach(package libbz2-1.0 libcli11-dev libdw-dev libfmt-dev liblzma5 libspdlog-dev libsqlite3-dev
                libunwind8 libxxhash-dev libzstd1 nlohmann-json3-dev rapidjson-dev robin-map-dev
                zlib1g)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(REAL_PATH /usr/share/doc/${package}/copyright terms)
    install(FILES "${terms}" DESTINATION ${documents}/third-party RENAME ${package}.txt)
  endif()
endforeach()
foreach(licence LGPL-3 GPL-3)
  install(FILES /usr/share/common-licenses/${licence} DESTINATION ${documents}/third-party OPTIONAL)
endforeach()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Says why CUDA work did not overlap, and what a fix will gain")
set(CPACK_PACKAGE_CONTACT "The streamcheck project")
set(CPACK_PACKAGE_FILE_NAME "streamcheck-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# All other libraries are bundled.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE glibc)
string(REGEX MATCH "[0-9.]+" glibc "${glibc}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${glibc}), libstdc++6")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}")
# The product and its examples, without the tests.
foreach(component Unspecified libraries examples module)
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR}" streamcheck ${component} /)
endforeach()
include(CPack)

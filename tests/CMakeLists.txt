set(test_folder libexec/streamcheck/tests)

file(GLOB unit_tests CONFIGURE_DEPENDS */*_test.cpp)
list(FILTER unit_tests EXCLUDE REGEX graph_nodes_test)
add_executable(unit_tests scenario.cpp ${unit_tests})
target_link_libraries(unit_tests PRIVATE streamcheck_command GTest::gmock_main rapidcheck ZLIB::ZLIB)
streamcheck_precompile(unit_tests <gmock/gmock.h>)

set(calibration "${PROJECT_SOURCE_DIR}/analyzer/calibration.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${calibration}")
file(STRINGS "${calibration}" thresholds REGEX "^  [A-Za-z]+ [a-z_]+ = ")
list(TRANSFORM thresholds REPLACE "^  [A-Za-z]+ ([a-z_]+) = .*" "THRESHOLD(\\1)")
list(JOIN thresholds "\n" thresholds)
file(CONFIGURE OUTPUT thresholds.inc CONTENT "${thresholds}\n")
target_include_directories(unit_tests PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

target_compile_options(unit_tests PRIVATE -O0)  # they compile in half the time
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
include(GoogleTest)
gtest_discover_tests(unit_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  PROPERTIES LABELS unit ENVIRONMENT "RC_PARAMS=seed=1 max_success=300")

if(TARGET cupti_headers)
  target_sources(unit_tests PRIVATE recorder/graph_nodes_test.cpp ../injection/calls/graph_nodes.cpp
    ../injection/log/thread_log.cpp)
  target_link_libraries(unit_tests PRIVATE cupti_headers)
  add_subdirectory(stand_in)
  add_subdirectory(programs)
endif()

# The GPU suite also runs from the installed folder.
install(DIRECTORY gpu recorder DESTINATION ${test_folder} COMPONENT tests
  FILES_MATCHING PATTERN "*.py" PATTERN __pycache__ EXCLUDE)
install(FILES conftest.py expectations.py harness.py pytest.ini DESTINATION ${test_folder}
  COMPONENT tests)

function(add_pytest name label)
  add_test(NAME ${name} COMMAND "${PYTEST}" -q ${ARGN} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77 RUN_SERIAL ON
    ENVIRONMENT "STREAMCHECK_ROOT=${PROJECT_BINARY_DIR};STREAMCHECK_CTEST=1;PYTHONDONTWRITEBYTECODE=1")
endfunction()
add_pytest(command end-to-end -n auto -m "not gpu" command)
# One at a time: the stand-in's work takes real time, and its tests need the cores to themselves.
add_pytest(recorder end-to-end -m "not gpu" --ignore command)
add_pytest(gpu-suite gpu -m gpu)

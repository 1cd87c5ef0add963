# Linked against the stand-in by its soname and with no search path, so that a GPU's driver serves
# it unless a test points LD_LIBRARY_PATH at the stand-in.
add_executable(scenes scenes.cpp bad_disk.cpp clock_scene.cpp data_scene.cpp host_scene.cpp
  nvtx_scene.cpp own_tool_scene.cpp rank_scene.cpp storm_scene.cpp)
add_executable(fixable fixable.cpp)
foreach(name scenes fixable)
  target_link_libraries(${name} PRIVATE stand_in Threads::Threads ${CMAKE_DL_LIBS})
  # Reports quote its source, so its lines keep the folder's name in a sanitizer's build too.
  target_compile_options(${name} PRIVATE -g -O1
    "-fdebug-prefix-map=${PROJECT_BINARY_DIR}=${PROJECT_BINARY_DIR}")
  set_target_properties(${name} PROPERTIES
    ENABLE_EXPORTS ON SKIP_BUILD_RPATH ON
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${test_folder}/programs")
  install(TARGETS ${name} RUNTIME DESTINATION ${test_folder}/programs COMPONENT tests)
endforeach()

streamcheck_ship(${test_folder}/programs tests scenes.cpp data_scene.cpp host_scene.cpp rank_scene.cpp
  fixable.cpp)

foreach(name driver_api features memory_uses nested_launch unseen_work)
  streamcheck_cuda_program(${name} ${test_folder}/programs tests)
endforeach()
foreach(name driver_api memory_uses unseen_work)
  target_link_libraries(${name} PRIVATE cuda)
  set_target_properties(${name} PROPERTIES SKIP_BUILD_RPATH ON)
endforeach()
set_target_properties(nested_launch PROPERTIES CUDA_SEPARABLE_COMPILATION ON)

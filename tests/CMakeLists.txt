find_package(GTest REQUIRED)
include(GoogleTest)

# isocache_test(NAME SOURCES ... LIBRARIES ...): one GoogleTest program, run by CTest.
# Its sources are compiled together and unoptimized, which keeps CI short: give helpers unique names.
function(isocache_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

# isocache_benchmark(NAME SOURCES ... LIBRARIES ...): built by the target `benchmarks` only.
add_custom_target(benchmarks)
function(isocache_benchmark name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} EXCLUDE_FROM_ALL ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_dependencies(benchmarks ${name})
endfunction()

foreach(folder normalize cache client daemon fuzz bench)
  add_subdirectory(${folder})
endforeach()

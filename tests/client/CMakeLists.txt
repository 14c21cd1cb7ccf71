isocache_test(wire_test SOURCES wire_test.cc LIBRARIES isocache_wire)

add_executable(client_driver driver.cc)
target_link_libraries(client_driver PRIVATE isocache::isocache Boost::json Threads::Threads)
target_compile_options(client_driver PRIVATE -O0)
set_target_properties(client_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

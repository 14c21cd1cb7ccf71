cmake_minimum_required(VERSION 3.16)
project(cpp_jit LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(isocache 0.1 REQUIRED)

add_executable(jit jit.cc)
target_link_libraries(jit PRIVATE isocache::isocache)

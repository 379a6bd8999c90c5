cmake_minimum_required(VERSION 3.12)
project(consumer CXX)

# The target must raise this to C++20.
set(CMAKE_CXX_STANDARD 14)
find_package(weft REQUIRED)
find_package(weft REQUIRED)  # as another of a project's dependencies might
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE ${LINK_WITH})

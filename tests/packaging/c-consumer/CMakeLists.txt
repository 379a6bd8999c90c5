cmake_minimum_required(VERSION 3.12)
project(consumer C)

find_package(weft REQUIRED)
add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE ${LINK_WITH})

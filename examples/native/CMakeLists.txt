# Built against an installed Onward:
#   cmake -S examples/native -B build/examples -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build/examples

cmake_minimum_required(VERSION 3.16)
project(onward_examples LANGUAGES C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
find_package(onward REQUIRED)

add_executable(classify_c classify.c)
target_link_libraries(classify_c PRIVATE onward::onward)

add_executable(classify_cpp classify.cpp)
target_link_libraries(classify_cpp PRIVATE onward::onward)

add_executable(generate_c generate.c)
target_link_libraries(generate_c PRIVATE onward::onward)

add_executable(train_c train.c)
target_link_libraries(train_c PRIVATE onward::onward)

# A library of operators needs the headers alone.
add_library(example_operators MODULE operators.cpp)
target_link_libraries(example_operators PRIVATE onward::headers)

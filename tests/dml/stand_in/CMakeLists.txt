# Built by itself, for Windows, before the wheel that bundles it.

cmake_minimum_required(VERSION 3.25)
project(stand_in LANGUAGES CXX)

file(GLOB sources CONFIGURE_DEPENDS *.cpp ../interpreter/*.cpp)
add_library(DirectML MODULE ${sources})
set_target_properties(DirectML PROPERTIES PREFIX "" CXX_STANDARD 20)
target_include_directories(DirectML PRIVATE ../../../src)
target_compile_options(DirectML PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers)
target_link_options(DirectML PRIVATE -static -s)

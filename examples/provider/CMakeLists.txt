# A provider needs Onward's headers alone. They are in its Python package, and in a CMake install.

cmake_minimum_required(VERSION 3.18)
project(onward_example_provider LANGUAGES C)

set(CMAKE_C_STANDARD 99)
find_path(ONWARD_INCLUDE_DIR onward/provider.h PATH_SUFFIXES onward/include REQUIRED)

add_library(provider MODULE provider.c)
target_include_directories(provider PRIVATE ${ONWARD_INCLUDE_DIR})
target_link_libraries(provider PRIVATE $<$<BOOL:${UNIX}>:m>)
set_target_properties(provider PROPERTIES PREFIX "" SUFFIX .plugin C_VISIBILITY_PRESET hidden)
install(TARGETS provider DESTINATION onward_example_provider)

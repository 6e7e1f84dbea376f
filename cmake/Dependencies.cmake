# The C++ libraries are used as headers alone, so the binaries stand by themselves, and a folder of
# headers (name it in CMAKE_INCLUDE_PATH) is all that an offline or cross build needs.

find_package(Threads REQUIRED)
find_package(Git QUIET)

# Defines the target onward::NAME. Headers that are not installed are fetched at a pinned tag.
function(onward_header_library name)
  cmake_parse_arguments(arg "" "HEADER;REPOSITORY;TAG;SUBFOLDER" "" ${ARGN})
  find_path(ONWARD_${name}_INCLUDE_DIR ${arg_HEADER})
  set(folder ${ONWARD_${name}_INCLUDE_DIR})
  if(NOT folder)
    set(checkout ${CMAKE_BINARY_DIR}/_deps/${name}-${arg_TAG})
    set(folder ${checkout}/${arg_SUBFOLDER})
    # FetchContent would stop with an error of its own, which names no remedy.
    if(NOT EXISTS ${folder}/${arg_HEADER} AND GIT_FOUND)
      message(STATUS "Fetching ${name} ${arg_TAG}")
      execute_process(
        COMMAND ${GIT_EXECUTABLE} clone --quiet --depth 1 --branch ${arg_TAG} ${arg_REPOSITORY}
                ${checkout}
        TIMEOUT 300 OUTPUT_QUIET ERROR_QUIET)
    endif()
    if(NOT EXISTS ${folder}/${arg_HEADER})
      message(FATAL_ERROR "${name} is not installed and could not be fetched. Install it with:\n"
                          "  sudo apt-get install libfmt-dev libhwy-dev libprotozero-dev nlohmann-json3-dev\n")
    endif()
  endif()
  add_library(onward::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(onward::${name} INTERFACE ${folder})
endfunction()

onward_header_library(fmt HEADER fmt/format.h
  REPOSITORY https://github.com/fmtlib/fmt TAG 9.1.0 SUBFOLDER include)
onward_header_library(highway HEADER hwy/highway.h
  REPOSITORY https://github.com/google/highway TAG 1.0.3 SUBFOLDER .)
if(ONWARD_GENERATION OR ONWARD_TRAINING)
  onward_header_library(json HEADER nlohmann/json.hpp
    REPOSITORY https://github.com/nlohmann/json TAG v3.11.2 SUBFOLDER include)
endif()
onward_header_library(protozero HEADER protozero/pbf_reader.hpp
  REPOSITORY https://github.com/mapbox/protozero TAG v1.7.1 SUBFOLDER include)

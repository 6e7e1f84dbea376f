# The C++ libraries are used as headers alone, so the binaries stand by themselves, and a folder of
# headers (name it in CMAKE_INCLUDE_PATH) is all that an offline or cross build needs.

find_package(Threads REQUIRED)
find_package(Git QUIET)

# Lists it in the manifest.
function(onward_dependency name version licence use)
  set_property(GLOBAL APPEND PROPERTY ONWARD_DEPENDENCIES "${name}|${version}|${licence}|${use}")
endfunction()

# Takes the start of the names of a library's version macros, and the headers that may define them.
function(onward_header_version result folder prefix)
  set(parts)
  foreach(header IN LISTS ARGN)
    if(EXISTS ${folder}/${header} AND NOT parts)
      file(STRINGS ${folder}/${header} parts REGEX "^#define ${prefix}(_MAJOR|_MINOR|_PATCH)? [0-9]")
    endif()
  endforeach()
  list(TRANSFORM parts REPLACE "^#define [A-Z_]+ ([0-9]+).*" "\\1")
  # {fmt} has one number, such as 90100.
  if(parts MATCHES "^([0-9]+)([0-9][0-9])([0-9][0-9])$")
    math(EXPR minor ${CMAKE_MATCH_2})
    math(EXPR patch ${CMAKE_MATCH_3})
    set(parts ${CMAKE_MATCH_1} ${minor} ${patch})
  endif()
  list(JOIN parts . version)
  set(${result} "${version}" PARENT_SCOPE)
endfunction()

# Defines the target onward::NAME. Headers that are not installed are fetched at a pinned tag.
function(onward_header_library name)
  cmake_parse_arguments(arg "" "HEADER;REPOSITORY;TAG;SUBFOLDER;LICENCE" "VERSION" ${ARGN})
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
  onward_header_version(version ${folder} ${arg_VERSION})
  onward_dependency(${name} "${version}" "${arg_LICENCE}" "compiled in")
endfunction()

onward_header_library(fmt HEADER fmt/format.h
  REPOSITORY https://github.com/fmtlib/fmt TAG 9.1.0 SUBFOLDER include
  LICENCE MIT VERSION FMT_VERSION fmt/base.h fmt/core.h)
onward_header_library(highway HEADER hwy/highway.h
  REPOSITORY https://github.com/google/highway TAG 1.0.3 SUBFOLDER .
  LICENCE Apache-2.0 VERSION HWY hwy/base.h hwy/highway.h)
onward_header_library(json HEADER nlohmann/json.hpp
  REPOSITORY https://github.com/nlohmann/json TAG v3.11.2 SUBFOLDER include
  LICENCE MIT VERSION NLOHMANN_JSON_VERSION nlohmann/detail/abi_macros.hpp nlohmann/json.hpp)
onward_header_library(protozero HEADER protozero/pbf_reader.hpp
  REPOSITORY https://github.com/mapbox/protozero TAG v1.7.1 SUBFOLDER include
  LICENCE BSD-2-Clause VERSION PROTOZERO_VERSION protozero/version.hpp)

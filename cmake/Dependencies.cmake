# Every library is compiled in, or else loaded when it is first needed, so the binaries stand alone.
#
# The files that a build has found are linked into its folder `dependencies`. With utf8proc's sources
# added, which `dev` does, that folder is all that an offline or cross build needs: name it in
# CMAKE_INCLUDE_PATH. A source distribution has such a folder at its top.

list(APPEND CMAKE_INCLUDE_PATH ${PROJECT_SOURCE_DIR}/dependencies)

find_package(Threads REQUIRED)
find_package(Git QUIET)

# Lists a dependency in the manifest.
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
  list(TRANSFORM parts REPLACE "^#define [A-Z0-9_]+ ([0-9]+).*" "\\1")
  # {fmt} has one number, such as 90100, and so had DLPack before 1.0, such as 60.
  if(parts MATCHES "^([0-9]+)([0-9][0-9])([0-9][0-9])$")
    math(EXPR minor ${CMAKE_MATCH_2})
    math(EXPR patch ${CMAKE_MATCH_3})
    set(parts ${CMAKE_MATCH_1} ${minor} ${patch})
  elseif(parts MATCHES "^([0-9])0$")
    set(parts 0 ${CMAKE_MATCH_1})
  endif()
  list(JOIN parts . version)
  set(${result} "${version}" PARENT_SCOPE)
endfunction()

# Sets `result` to the folder that holds a library's HEADER. FILES names all that the build needs from
# that folder. A library that is not installed is fetched from its REPOSITORY at a pinned TAG.
function(onward_find_library result name)
  cmake_parse_arguments(arg "" "HEADER;REPOSITORY;TAG;SUBFOLDER" "FILES;PATH_SUFFIXES" ${ARGN})
  find_path(ONWARD_${name}_INCLUDE_DIR ${arg_HEADER} PATH_SUFFIXES ${arg_PATH_SUFFIXES})
  set(folder ${ONWARD_${name}_INCLUDE_DIR})
  if(NOT folder AND arg_REPOSITORY)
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
  endif()
  if(NOT EXISTS ${folder}/${arg_HEADER})
    message(FATAL_ERROR "${arg_HEADER}, of ${name}, was not found. Install the libraries with:\n"
      "  sudo apt-get install libfmt-dev libhwy-dev libprotozero-dev nlohmann-json3-dev libutf8proc-dev"
      " libdlpack-dev libturbojpeg0-dev libpng-dev libwebp-dev libtiff-dev libopenjp2-7-dev\n"
      "Or build from the source distribution of `./dev package source`, which has them all.")
  endif()
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/dependencies)
  foreach(file IN LISTS arg_FILES)
    file(CREATE_LINK ${folder}/${file} ${CMAKE_BINARY_DIR}/dependencies/${file} SYMBOLIC RESULT ignored)
  endforeach()
  set(${result} ${folder} PARENT_SCOPE)
endfunction()

# Finds a library as above, defines the target onward::NAME, and lists it in the manifest.
function(onward_library name)
  cmake_parse_arguments(arg "" "LICENCE" "VERSION" ${ARGN})
  onward_find_library(folder ${name} ${arg_UNPARSED_ARGUMENTS})
  add_library(onward::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(onward::${name} INTERFACE ${folder})
  onward_header_version(version ${folder} ${arg_VERSION})
  onward_dependency(${name} "${version}" "${arg_LICENCE}" "compiled in")
endfunction()

onward_library(fmt HEADER fmt/format.h FILES fmt
  REPOSITORY https://github.com/fmtlib/fmt TAG 9.1.0 SUBFOLDER include
  LICENCE MIT VERSION FMT_VERSION fmt/base.h fmt/core.h)
onward_library(highway HEADER hwy/highway.h FILES hwy
  REPOSITORY https://github.com/google/highway TAG 1.0.3 SUBFOLDER .
  LICENCE Apache-2.0 VERSION HWY hwy/base.h hwy/highway.h)
onward_library(json HEADER nlohmann/json.hpp FILES nlohmann
  REPOSITORY https://github.com/nlohmann/json TAG v3.11.2 SUBFOLDER include
  LICENCE MIT VERSION NLOHMANN_JSON_VERSION nlohmann/detail/abi_macros.hpp nlohmann/json.hpp)
onward_library(protozero HEADER protozero/pbf_reader.hpp FILES protozero
  REPOSITORY https://github.com/mapbox/protozero TAG v1.7.1 SUBFOLDER include
  LICENCE BSD-2-Clause VERSION PROTOZERO_VERSION protozero/version.hpp)
if(ONWARD_PYTHON)
  onward_library(dlpack HEADER dlpack/dlpack.h FILES dlpack
    REPOSITORY https://github.com/dmlc/dlpack TAG v0.6 SUBFOLDER include
    LICENCE Apache-2.0 VERSION "DLPACK(_MAJOR|_MINOR)?_VERSION" dlpack/dlpack.h)
endif()

# utf8proc is built from its sources if they are at hand, and otherwise the system's static library
# is linked in. With neither, the sources are fetched.
set(utf8proc_terms LICENCE "MIT AND Unicode-DFS-2016" VERSION UTF8PROC_VERSION utf8proc.h)
find_path(ONWARD_utf8proc_INCLUDE_DIR utf8proc.c)
if(NOT ONWARD_utf8proc_INCLUDE_DIR AND NOT CMAKE_CROSSCOMPILING)
  find_library(ONWARD_utf8proc_ARCHIVE libutf8proc.a)
endif()
if(ONWARD_utf8proc_ARCHIVE)
  onward_library(utf8proc HEADER utf8proc.h ${utf8proc_terms})
  target_link_libraries(onward::utf8proc INTERFACE ${ONWARD_utf8proc_ARCHIVE})
  # Its symbols must not clash with those of another copy in the process.
  target_link_options(onward::utf8proc INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs=libutf8proc.a>)
else()
  onward_library(utf8proc HEADER utf8proc.c FILES utf8proc.c utf8proc.h utf8proc_data.c
    REPOSITORY https://github.com/JuliaStrings/utf8proc TAG v2.8.0 SUBFOLDER . ${utf8proc_terms})
  enable_language(C)
  get_target_property(utf8proc_folder onward::utf8proc INTERFACE_INCLUDE_DIRECTORIES)
  add_library(onward_utf8proc STATIC ${utf8proc_folder}/utf8proc.c)
  target_compile_definitions(onward_utf8proc PRIVATE UTF8PROC_STATIC)
  set_target_properties(onward_utf8proc PROPERTIES C_VISIBILITY_PRESET hidden)
  target_link_libraries(onward::utf8proc INTERFACE onward_utf8proc)
endif()

# An image codec is loaded at run time, so the build takes only its headers. They cannot be fetched,
# since the codecs' own builds generate some of them.
function(onward_codec name version licence)
  onward_find_library(folder ${name} ${ARGN})
  # Naming one of the compiler's own folders would upset the order in which it searches them.
  if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    set(ONWARD_CODEC_FOLDERS ${ONWARD_CODEC_FOLDERS} ${folder} PARENT_SCOPE)
  endif()
  onward_dependency(${name} "${version}" "${licence}" "loaded at run time, for ImageDecoder")
endfunction()

onward_codec(libjpeg-turbo "2 or later" "IJG AND BSD-3-Clause" HEADER turbojpeg.h FILES turbojpeg.h)
onward_codec(libpng 1.6 libpng-2.0 HEADER png.h FILES png.h pngconf.h pnglibconf.h)
onward_codec(libwebp 1 BSD-3-Clause HEADER webp/decode.h FILES webp)
onward_codec(libtiff "4.5 or later" libtiff HEADER tiffio.h FILES tiff.h tiffconf.h tiffio.h tiffvers.h)
onward_codec(OpenJPEG 2 BSD-2-Clause HEADER openjpeg.h FILES openjpeg.h opj_config.h opj_stdint.h
  PATH_SUFFIXES openjpeg-2.5 openjpeg-2.4 openjpeg-2.3)

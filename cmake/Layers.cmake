# Each folder of src/ is a library that may include only the folders it names in USES.

add_library(onward_options INTERFACE)
# Contraction is off so that a result never depends on what the compiler chose to fuse. Nothing
# reads errno or traps on floating-point flags, and saying so lets loops with conditions be vectorised.
target_compile_options(onward_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno -fno-trapping-math
  $<$<BOOL:${ONWARD_WARNINGS_AS_ERRORS}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these from within std::vector, std::string and std::optional.
  target_compile_options(onward_options INTERFACE
    -Wno-maybe-uninitialized -Wno-restrict -Wno-array-bounds -Wno-stringop-overflow
    -Wno-stringop-overread)
  # In a unity build it takes each source file for a header.
  target_compile_options(onward_options INTERFACE -Wno-subobject-linkage)
endif()

# -O3 takes longer to compile, and pays only in the layers that have LOOPS over tensors' elements.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES -O3)
  string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
  set(ONWARD_LOOP_OPTIONS $<$<CONFIG:Release>:-O3>)
endif()

if(MINGW)
  # GCC does not align the stack for AVX on Windows.
  target_compile_options(onward_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
endif()

# A layer's headers are reached through a folder that holds a link to that layer alone.
# libonward holds every layer, and can export the functions of those that are not HIDDEN.
function(onward_layer folder)
  cmake_parse_arguments(arg "HIDDEN;LOOPS" "" "USES;PRIVATE;EXCLUDE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cpp)
  foreach(pattern IN LISTS arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${pattern})
  endforeach()

  set(root ${CMAKE_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC RESULT failure)
  if(failure)
    set(root ${CMAKE_CURRENT_SOURCE_DIR})
  endif()

  # The macros of <windows.h> must not reach other files, and the tests link their own DirectML
  # engine in the place of engine_posix.cpp.
  set(apart ${sources})
  list(FILTER apart INCLUDE REGEX "(_windows|/dml/windows/[a-z_0-9]+|/engine_posix)\\.cpp$")
  set_source_files_properties(${apart} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

  add_library(onward_${folder} STATIC ${sources})
  target_include_directories(onward_${folder} PUBLIC ${root})
  set_property(GLOBAL APPEND PROPERTY ONWARD_LAYERS onward_${folder})
  if(NOT arg_HIDDEN AND NOT WIN32)
    set_target_properties(onward_${folder} PROPERTIES CXX_VISIBILITY_PRESET default)
    target_compile_options(onward_${folder} PRIVATE -fno-semantic-interposition)
  endif()
  if(arg_LOOPS)
    target_compile_options(onward_${folder} PRIVATE ${ONWARD_LOOP_OPTIONS})
  endif()
  list(TRANSFORM arg_USES PREPEND onward_)
  target_link_libraries(onward_${folder} PUBLIC ${arg_USES} PRIVATE onward_options ${arg_PRIVATE})
endfunction()

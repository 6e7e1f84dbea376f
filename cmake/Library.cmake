# The engine is one binary, libonward. In a build with Python, the extension and the test runner
# link to its C++ functions, and the package keeps it in its folder lib/.

include(GNUInstallDirs)

if(SKBUILD)
  set(ONWARD_WHEEL_LIBRARIES onward/lib)
elseif(ONWARD_PYTHON)
  # Beside the Python sources, so that a checkout can be imported as it is.
  set(ONWARD_LIBRARY_FOLDER ${PROJECT_SOURCE_DIR}/python/onward/lib)
endif()
if(NOT ONWARD_LIBRARY_FOLDER)
  set(ONWARD_LIBRARY_FOLDER ${PROJECT_BINARY_DIR}/lib)
endif()

if(APPLE AND CMAKE_CROSSCOMPILING)
  # Away from a Mac, CMake cannot tell that the system has RPATHs.
  set(CMAKE_SHARED_LIBRARY_RUNTIME_C_FLAG -Wl,-rpath,)
  set(CMAKE_SHARED_LIBRARY_RUNTIME_CXX_FLAG -Wl,-rpath,)
endif()

function(onward_place_library target folder)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${folder} RUNTIME_OUTPUT_DIRECTORY ${folder})
endfunction()

# Writes the linker's version script. The C++ functions change with each release, and so does the
# name of their version, so that a binary of another release is refused as it loads.
function(onward_write_exports path)
  set(private _ZN6onward* _ZN[KRO]6onward* _ZNK[RO]6onward* _ZT[ISV]N6onward* ${ONWARD_RUNTIME_EXPORTS})
  list(JOIN private "; " private)
  set(script "ONWARD_1 {\n  global: onward_*;\n  local: *;\n};\n")
  if(ONWARD_PYTHON)
    string(APPEND script "ONWARD_PRIVATE_${PROJECT_VERSION} {\n  global: ${private};\n};\n")
  endif()
  file(CONFIGURE OUTPUT ${path} CONTENT "${script}")
endfunction()

# Adds a shared library of the C API and every layer, less the objects whose paths match WITHOUT.
function(onward_engine_library target)
  cmake_parse_arguments(arg "" "FOLDER;WITHOUT" "" ${ARGN})
  add_library(${target} SHARED)
  get_property(layers GLOBAL PROPERTY ONWARD_LAYERS)
  # From a layer's archive the linker would take only what the C API calls.
  foreach(layer IN LISTS layers)
    set(objects $<TARGET_OBJECTS:${layer}>)
    if(arg_WITHOUT)
      set(objects $<FILTER:${objects},EXCLUDE,${arg_WITHOUT}>)
    endif()
    target_sources(${target} PRIVATE ${objects})
  endforeach()
  target_link_libraries(${target} PRIVATE onward_c ${layers})
  # The API only grows, so the library keeps this name in every release.
  set_target_properties(${target} PROPERTIES OUTPUT_NAME onward SOVERSION 1)
  onward_place_library(${target} ${arg_FOLDER})

  set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  onward_write_exports(${exports})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # It is never unloaded, since its threads outlive its sessions.
    target_link_options(${target} PRIVATE
      LINKER:--version-script=${exports},-Bsymbolic,--gc-sections,-z,nodelete)
  elseif(APPLE)
    target_link_options(${target} PRIVATE LINKER:-dead_strip)
  elseif(MINGW AND ONWARD_PYTHON)
    target_link_options(${target} PRIVATE
      LINKER:--version-script=${exports},--export-all-symbols,--no-default-excludes)
    onward_take_whole_runtime(${target})
  endif()
endfunction()

# Links a binary to libonward's C++ functions. `folder` leads from the binary to the library.
function(onward_link_library target folder)
  target_link_libraries(${target} PRIVATE onward)
  onward_borrow_runtime(${target})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    set_target_properties(${target} PROPERTIES BUILD_RPATH $ORIGIN${folder} INSTALL_RPATH $ORIGIN${folder})
    # An RPATH comes before LD_LIBRARY_PATH, which may name the folder of another Onward.
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  elseif(APPLE)
    set_target_properties(${target} PROPERTIES
      BUILD_RPATH @loader_path${folder} INSTALL_RPATH @loader_path${folder})
  endif()
endfunction()

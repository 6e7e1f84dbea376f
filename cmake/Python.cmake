# Finds the Python that the extension is for, and nanobind. A cross build cannot run that Python, so
# it names its folder instead.

set(ONWARD_TARGET_PYTHON "" CACHE PATH "For a cross build: the folder of a Python for the target")
set(ONWARD_TARGET_NUMPY "" CACHE PATH "For a cross build: the folder of numpy 2 for the target")

function(onward_import_python target library)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${Python_INCLUDE_DIRS})
  if(WIN32)
    target_link_libraries(${target} INTERFACE ${ONWARD_TARGET_PYTHON}/libs/${library}.lib)
    target_compile_definitions(${target} INTERFACE MS_WIN64)
  endif()
endfunction()

if(ONWARD_TARGET_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  file(GLOB_RECURSE header ${ONWARD_TARGET_PYTHON}/include/patchlevel.h)
  if(NOT header)
    message(FATAL_ERROR "ONWARD_TARGET_PYTHON has no Python headers; name a Python's own folder")
  endif()
  cmake_path(GET header PARENT_PATH Python_INCLUDE_DIRS)
  file(STRINGS ${header} minor REGEX "^#define PY_MINOR_VERSION")
  string(REGEX MATCH "[0-9]+" minor ${minor})
  set(Python_VERSION 3.${minor})
  set(Python_NumPy_INCLUDE_DIRS ${ONWARD_TARGET_NUMPY}/_core/include)
  onward_import_python(Python::Module python3${minor})
  onward_import_python(Python::SABIModule python3)

  # nanobind would otherwise name the extension for the Python that runs the build.
  foreach(name IN ITEMS SKBUILD_SOABI SKBUILD_SOSABI Python_SOABI Python_SOSABI)
    unset(${name})
    unset(${name} CACHE)
  endforeach()
  if(WIN32)
    set(NB_SUFFIX .cp3${minor}-win_amd64.pyd)
    set(NB_SUFFIX_S .pyd)
  else()
    set(system ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
    if(APPLE)
      set(system darwin)
    endif()
    set(NB_SUFFIX .cpython-3${minor}-${system}.so)
    set(NB_SUFFIX_S .abi3.so)
  endif()
else()
  # A wheel for Python 3.12 or later uses the stable ABI, as pyproject.toml asks.
  find_package(Python 3.10 REQUIRED
    COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# Finds the Python that the extension is for, and nanobind. A cross build for Windows cannot run that
# Python, so it names its folder instead.

set(ONWARD_WINDOWS_PYTHON "" CACHE PATH "For a cross build: the folder of a Python for Windows")
set(ONWARD_WINDOWS_NUMPY "" CACHE PATH "For a cross build: the folder of numpy 2 for Windows")

if(ONWARD_WINDOWS_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  file(GLOB library ${ONWARD_WINDOWS_PYTHON}/libs/python3[0-9][0-9].lib)
  if(NOT library MATCHES "python(3[0-9]+).lib$")
    message(FATAL_ERROR "ONWARD_WINDOWS_PYTHON has no libs/python3NN.lib; name a Python's own folder")
  endif()
  set(NB_SUFFIX .cp${CMAKE_MATCH_1}-win_amd64.pyd)
  unset(SKBUILD_SOABI CACHE)
  unset(Python_SOABI)
  set(Python_INCLUDE_DIRS ${ONWARD_WINDOWS_PYTHON}/include)
  set(Python_NumPy_INCLUDE_DIRS ${ONWARD_WINDOWS_NUMPY}/_core/include)
  add_library(Python::Module UNKNOWN IMPORTED)
  set_target_properties(Python::Module PROPERTIES IMPORTED_LOCATION ${library}
    INTERFACE_INCLUDE_DIRECTORIES ${Python_INCLUDE_DIRS} INTERFACE_COMPILE_DEFINITIONS MS_WIN64)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

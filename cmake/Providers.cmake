# Turns ONWARD_PROVIDERS into ONWARD_CUDA and so on, and into the build's full version. No
# provider needs its vendor's SDK to build.

set(ONWARD_KNOWN_PROVIDERS cuda dml opencl)
string(REPLACE "," ";" wanted "${ONWARD_PROVIDERS}")
list(REMOVE_ITEM wanted none cpu)
set(label cpu)
set(is_whole ON)
foreach(provider IN LISTS ONWARD_KNOWN_PROVIDERS)
  string(TOUPPER ${provider} name)
  set(ONWARD_${name} OFF)
  if(provider IN_LIST wanted)
    set(ONWARD_${name} ON)
    string(APPEND label .${provider})
    list(REMOVE_ITEM wanted ${provider})
  else()
    set(is_whole OFF)
  endif()
endforeach()
if(wanted)
  list(JOIN ONWARD_KNOWN_PROVIDERS ", " known)
  message(FATAL_ERROR "ONWARD_PROVIDERS names '${wanted}'; expected none, or some of ${known}")
endif()

set(ONWARD_FULL_VERSION ${PROJECT_VERSION})
if(NOT is_whole OR ONWARD_DIRECTML_DLL)
  string(APPEND ONWARD_FULL_VERSION +${label})
endif()

# wheel_version.py settles a wheel's name before CMake runs, from the environment.
if(SKBUILD AND NOT SKBUILD_PROJECT_VERSION_FULL STREQUAL ONWARD_FULL_VERSION)
  message(FATAL_ERROR "The wheel is named ${SKBUILD_PROJECT_VERSION_FULL}, but would hold ${label}. "
                      "Choose its providers with the environment variable ONWARD_PROVIDERS.")
endif()

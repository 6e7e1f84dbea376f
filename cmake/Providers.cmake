# Turns ONWARD_PROVIDERS into ONWARD_CUDA and so on, and into the local version label. No
# provider needs its vendor's SDK to build.

set(ONWARD_KNOWN_PROVIDERS cuda dml opencl)
string(REPLACE "," ";" wanted "${ONWARD_PROVIDERS}")
list(REMOVE_ITEM wanted none cpu)
set(ONWARD_LABEL cpu)
foreach(provider IN LISTS ONWARD_KNOWN_PROVIDERS)
  string(TOUPPER ${provider} name)
  set(ONWARD_${name} OFF)
  if(provider IN_LIST wanted)
    set(ONWARD_${name} ON)
    string(APPEND ONWARD_LABEL .${provider})
    list(REMOVE_ITEM wanted ${provider})
  endif()
endforeach()
if(wanted)
  list(JOIN ONWARD_KNOWN_PROVIDERS ", " known)
  message(FATAL_ERROR "ONWARD_PROVIDERS names '${wanted}'; expected none, or some of ${known}")
endif()

# A wheel's name is settled before CMake runs, from the environment.
if(SKBUILD AND NOT SKBUILD_PROJECT_VERSION_FULL STREQUAL "${PROJECT_VERSION}+${ONWARD_LABEL}")
  message(FATAL_ERROR "The wheel is named ${SKBUILD_PROJECT_VERSION_FULL}, but would hold ${ONWARD_LABEL}. "
                      "Choose its providers with the environment variable ONWARD_PROVIDERS.")
endif()

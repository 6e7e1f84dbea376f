onward_header_version(version ${NB_DIR} NB_VERSION include/nanobind/nanobind.h)
onward_dependency(nanobind ${version} BSD-3-Clause "compiled into the Python extension")
onward_header_version(version ${NB_DIR} TSL_RH_VERSION ext/robin_map/include/tsl/robin_growth_policy.h)
onward_dependency(robin-map "${version}" MIT "compiled into the Python extension, by nanobind")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT ONWARD_TRAINING)
  list(FILTER sources EXCLUDE REGEX /training.cpp)
endif()
if(NOT ONWARD_GENERATION)
  list(FILTER sources EXCLUDE REGEX /generation.cpp)
endif()
# These objects stand apart, so that the extension takes the layers' headers and not their archives.
add_library(onward_python OBJECT ${sources})
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP $<TARGET_OBJECTS:onward_python>)
if(APPLE AND CMAKE_CROSSCOMPILING)
  # Zig's linker makes no bundles, and cannot read nanobind's list of Python's symbols.
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)
  set_target_properties(_core PROPERTIES LINK_OPTIONS LINKER:-undefined,dynamic_lookup)
endif()
onward_link_library(_core /lib)
set(nanobind_library nanobind-static)
if(TARGET nanobind-static-abi3)
  set(nanobind_library nanobind-static-abi3)
endif()
target_link_libraries(onward_python PRIVATE ${nanobind_library} onward_engine onward::dlpack)
target_include_directories(onward_python SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_include_directories(onward_python PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(onward_python PRIVATE ONWARD_VERSION="${PROJECT_VERSION}")

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION onward)
  # For libraries of operators and providers, which link nothing.
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION onward FILES_MATCHING
          PATTERN operator.* PATTERN provider.*)
else()
  # Beside the Python sources, so that a checkout can be imported as it is.
  set_target_properties(_core PROPERTIES BUILD_WITH_INSTALL_RPATH ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/onward)
endif()

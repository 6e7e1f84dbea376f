# libonward: the C API, with the whole engine inside.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The tests link these objects directly, beside the engine that they test.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT ONWARD_TRAINING)
  list(FILTER sources EXCLUDE REGEX /training.cpp)
  list(APPEND left_out PATTERN training.* EXCLUDE)
endif()
if(NOT ONWARD_GENERATION)
  list(FILTER sources EXCLUDE REGEX /generation.cpp)
  list(APPEND left_out PATTERN generation.* EXCLUDE)
endif()
add_library(onward_c OBJECT ${sources})
target_link_libraries(onward_c PUBLIC onward_engine)
target_include_directories(onward_c PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(onward_c PRIVATE ONWARD_BUILDING ONWARD_VERSION="${PROJECT_VERSION}")

add_library(onward SHARED)
add_library(onward::onward ALIAS onward)
target_link_libraries(onward PRIVATE onward_c onward_engine)
target_include_directories(onward INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# The API only grows, so the library keeps this name in every release.
set_target_properties(onward PROPERTIES SOVERSION 1)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # It is never unloaded, since its threads outlive its sessions.
  target_link_options(onward PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
  set_target_properties(onward PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

# For a library of operators, which links nothing.
add_library(onward_headers INTERFACE)
add_library(onward::headers ALIAS onward_headers)
target_include_directories(onward_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(onward_headers PROPERTIES EXPORT_NAME headers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/onward)
install(TARGETS onward onward_headers EXPORT onward)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/onward TYPE INCLUDE ${left_out})
install(EXPORT onward NAMESPACE onward:: FILE onwardConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(onwardConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/onwardConfigVersion.cmake DESTINATION ${package_folder})

# Its paths are relative to itself, so that `cmake --install --prefix` and moving the folder work.
file(RELATIVE_PATH pc_include_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(onward.pc.in onward.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/onward.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

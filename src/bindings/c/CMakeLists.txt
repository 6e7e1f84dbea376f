# libonward: the C API, with the whole engine inside.

include(CMakePackageConfigHelpers)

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

onward_engine_library(onward FOLDER ${ONWARD_LIBRARY_FOLDER})
add_library(onward::onward ALIAS onward)
target_include_directories(onward INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
if(SKBUILD)
  install(TARGETS onward RUNTIME DESTINATION ${ONWARD_WHEEL_LIBRARIES}
          LIBRARY DESTINATION ${ONWARD_WHEEL_LIBRARIES} NAMELINK_SKIP)
  return()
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

# libonnxruntime: a small library under onnxruntime's name, which forwards to libonward.

if(WIN32)
  set(system windows)
  set(folder ${CMAKE_INSTALL_BINDIR}/onward)
else()
  set(system posix)
  set(folder ${CMAKE_INSTALL_LIBDIR}/onward)
endif()
add_library(onward_onnxruntime SHARED exports.cpp engine_${system}.cpp)
target_link_libraries(onward_onnxruntime PRIVATE onward_options ${CMAKE_DL_LIBS})
target_include_directories(onward_onnxruntime PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
set_target_properties(onward_onnxruntime PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1 UNITY_BUILD OFF)
onward_place_library(onward_onnxruntime ${ONWARD_LIBRARY_FOLDER})
add_dependencies(onward onward_onnxruntime)

# `onward exec` preloads it into every process, where it must not bring a C++ runtime that would
# take the place of the program's own.
target_compile_options(onward_onnxruntime PRIVATE -fno-exceptions -fno-rtti)
if(WIN32)
  set_target_properties(onward_onnxruntime PROPERTIES PREFIX "")
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(onward_onnxruntime PRIVATE LINKER:--as-needed)
endif()

if(NOT SKBUILD)
  install(TARGETS onward_onnxruntime LIBRARY DESTINATION ${folder} RUNTIME DESTINATION ${folder})
  return()
endif()
install(TARGETS onward_onnxruntime RUNTIME DESTINATION ${ONWARD_WHEEL_LIBRARIES}
        LIBRARY DESTINATION ${ONWARD_WHEEL_LIBRARIES} NAMELINK_SKIP)
if(NOT WIN32)
  # A wheel cannot hold a link, so it gets a copy of the installed file, which has been stripped.
  set(folder "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${ONWARD_WHEEL_LIBRARIES}")
  install(CODE "file(COPY_FILE \"${folder}/$<TARGET_FILE_NAME:onward_onnxruntime>\"
                               \"${folder}/$<TARGET_LINKER_FILE_NAME:onward_onnxruntime>\")")
endif()

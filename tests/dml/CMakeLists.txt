# libonward once more, with an interpreter for DirectML's engine. The test runner and the Python
# extension both run on it.
if(NOT ONWARD_DML OR WIN32 OR NOT ONWARD_PYTHON)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS engine.cpp interpreter/*.cpp)
add_library(onward_interpreter OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(onward_interpreter PRIVATE onward_providers onward_options)

onward_engine_library(interpreting_library FOLDER ${CMAKE_CURRENT_BINARY_DIR}/lib WITHOUT /engine_posix)
target_link_libraries(interpreting_library PRIVATE onward_interpreter)
set_target_properties(interpreting_library PROPERTIES EXCLUDE_FROM_ALL ON)

add_executable(interpreting-test-runner EXCLUDE_FROM_ALL $<TARGET_OBJECTS:onward_runner>)
target_link_libraries(interpreting-test-runner PRIVATE interpreting_library)

add_custom_target(onward_interpreting DEPENDS interpreting-test-runner)

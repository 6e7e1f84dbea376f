# The test runner and the Python extension once more, with an interpreter for DirectML's engine. Its
# object comes before the providers' library, so the linker takes that.
if(NOT ONWARD_DML OR WIN32 OR NOT ONWARD_PYTHON)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS engine.cpp interpreter/*.cpp)
add_library(onward_interpreter OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(onward_interpreter PRIVATE onward_providers onward_options)

add_executable(interpreting-test-runner EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/test_runner.cpp)
target_link_libraries(interpreting-test-runner PRIVATE onward_interpreter onward_engine)

nanobind_add_module(interpreting_core NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP $<TARGET_OBJECTS:onward_python>)
target_link_libraries(interpreting_core PRIVATE onward_interpreter onward_engine)
set_target_properties(interpreting_core PROPERTIES OUTPUT_NAME _core EXCLUDE_FROM_ALL ON)

add_custom_target(onward_interpreting DEPENDS interpreting-test-runner interpreting_core)

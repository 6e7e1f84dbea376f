# The plug-ins that the C++ tests load. They need onnxruntime's headers, which ./dev fetches.
find_path(ONWARD_ORT_HEADERS onnxruntime_ep_c_api.h NO_DEFAULT_PATH
          PATHS $ENV{ONWARD_ORT}/cpp/include/onnxruntime/core/session)
if(NOT ONWARD_ORT_HEADERS OR CMAKE_CROSSCOMPILING)
  return()
endif()
foreach(name provider operators)
  add_library(onward_ort_${name} MODULE EXCLUDE_FROM_ALL plug_ins/${name}.cpp)
  target_include_directories(onward_ort_${name} SYSTEM PRIVATE ${ONWARD_ORT_HEADERS})
  target_compile_options(onward_ort_${name} PRIVATE -O0)
  set_target_properties(onward_ort_${name} PROPERTIES UNITY_BUILD OFF)
  add_dependencies(onward_tests onward_ort_${name})
endforeach()
set_property(SOURCE ../cpp/api/ort_plug_in_test.cpp TARGET_DIRECTORY onward_tests
             PROPERTY COMPILE_DEFINITIONS ONWARD_ORT_PLUG_INS="${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(onward_declarations SYSTEM PRIVATE ${ONWARD_ORT_HEADERS})

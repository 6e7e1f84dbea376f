# One library stands in for all of NVIDIA's, under each of their names.
if(ONWARD_CUDA AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  file(GLOB sources CONFIGURE_DEPENDS cuda_double/*.cpp)
  add_library(onward_cuda_double MODULE EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(onward_cuda_double PRIVATE onward_providers onward_options)
  # It keeps its own copy of the layers, even in a program that links libonward.
  target_link_options(onward_cuda_double PRIVATE LINKER:--exclude-libs=ALL)
  # Each file stands for one library, and they use the same names.
  set_target_properties(onward_cuda_double PROPERTIES UNITY_BUILD OFF)
  target_compile_definitions(onward_cuda_double PRIVATE
    COMPILER="${CMAKE_CXX_COMPILER}" SHIM="${CMAKE_CURRENT_SOURCE_DIR}/cuda_double/shim.h")
  foreach(name IN ITEMS libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9 libnccl.so.2)
    file(CREATE_LINK libonward_cuda_double.so ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
  endforeach()
endif()

# One program holds all targets. Its main is libFuzzer's, or else one that needs no instrumentation.
if(WIN32 OR NOT ONWARD_TRAINING OR NOT ONWARD_GENERATION)
  return()
endif()

add_executable(onward_fuzz EXCLUDE_FROM_ALL
  checkpoints.cpp configs.cpp graph_mutations.cpp hostile.cpp models.cpp target.cpp)
target_link_libraries(onward_fuzz PRIVATE onward_engine onward::json onward::protozero)
if(ONWARD_FUZZ)
  target_link_options(onward_fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(onward_fuzz PRIVATE replay.cpp)
  target_compile_options(onward_fuzz PRIVATE -O1)
endif()

# One program holds all targets. Its main is libFuzzer's, or else one that needs no instrumentation.
if(WIN32 OR NOT ONWARD_TRAINING OR NOT ONWARD_GENERATION)
  return()
endif()

add_executable(onward_fuzz EXCLUDE_FROM_ALL
  caller.cpp checkpoints.cpp configs.cpp folders.cpp graph_mutations.cpp hostile.cpp
  json_mutations.cpp models.cpp table.cpp target.cpp)
# It uses the whole namespace of the table, whose names must not reach other files.
set_source_files_properties(table.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(onward_fuzz PRIVATE onward_engine onward::protozero)
if(ONWARD_FUZZ)
  target_link_options(onward_fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(onward_fuzz PRIVATE replay.cpp)
  target_compile_options(onward_fuzz PRIVATE -O1)
endif()

# For clang-tidy to know how they are compiled. The tests compile them against each vendor's headers.
add_library(onward_declarations OBJECT EXCLUDE_FROM_ALL gpu.cpp mpi.cpp ort.cpp)
target_link_libraries(onward_declarations PRIVATE onward_providers)
target_include_directories(onward_declarations PRIVATE ${PROJECT_SOURCE_DIR}/src)

# Compiles src/providers/cpu/simd once for each instruction set. src/providers/cpu/isa.cpp checks for
# the same features at run time.

set(ONWARD_SIMD_DIR ${PROJECT_SOURCE_DIR}/src/providers/cpu/simd)

# An instruction set that EXTENDS another compiles only its own FILES.
function(onward_simd_variant target name)
  cmake_parse_arguments(arg "" "HIGHWAY;EXTENDS" "FILES;FLAGS" ${ARGN})
  if(arg_EXTENDS)
    list(TRANSFORM arg_FILES PREPEND ${ONWARD_SIMD_DIR}/ OUTPUT_VARIABLE sources)
  else()
    set(arg_EXTENDS ${name})
    set(arg_DEFINITIONS ONWARD_HWY_TARGET=${arg_HIGHWAY})
    file(GLOB sources CONFIGURE_DEPENDS ${ONWARD_SIMD_DIR}/*.cpp)
    list(REMOVE_ITEM sources ${ONWARD_SIMD_DIR}/bf16_gemm.cpp)
  endif()
  add_library(onward_simd_${name} OBJECT ${sources})
  # Highway's headers take longer than most of these files, so each set reads them once.
  set_target_properties(onward_simd_${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(onward_simd_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(onward_simd_${name} PRIVATE onward_options onward::highway)
  target_compile_definitions(onward_simd_${name} PRIVATE
    ONWARD_ISA=${name} ONWARD_BASE_ISA=${arg_EXTENDS} ${arg_DEFINITIONS}
    HWY_DISABLE_PCLMUL_AES)
  # Optimized in every build type: an inline function left out of line could be shared between sets.
  target_compile_options(onward_simd_${name} PRIVATE -O2 ${arg_FLAGS})
  if(ONWARD_FUZZ)
    # UBSan checks only arithmetic and indices here, and leaves pointers to ASan. With all of its
    # checks, Clang takes many times as long to compile these files.
    target_compile_options(onward_simd_${name} PRIVATE -fno-sanitize=fuzzer-no-link,undefined
      -fsanitize=bounds,float-cast-overflow,integer-divide-by-zero,shift,signed-integer-overflow)
  endif()
  if(ONWARD_SANITIZE MATCHES address)
    # That check keeps every vector in memory, which makes these files five times as slow to compile.
    target_compile_options(onward_simd_${name} PRIVATE -fno-sanitize-address-use-after-scope)
    # Checking each access by a call, rather than inline, halves that time again.
    target_compile_options(onward_simd_${name} PRIVATE
      $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>
      $<$<CXX_COMPILER_ID:Clang>:-fsanitize-address-outline-instrumentation>)
  endif()
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:onward_simd_${name}>)
  set_property(GLOBAL APPEND PROPERTY ONWARD_INSTRUCTION_SETS ${name})
endfunction()

function(onward_add_simd target)
  set(byte_products block_gemm.cpp integer_gemm.cpp)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(sse4 -msse4.2 -mpopcnt)
    set(avx2 ${sse4} -mavx2 -mfma -mf16c -mbmi -mbmi2)
    set(avx512 ${avx2} -mavx512f -mavx512vl -mavx512dq -mavx512bw -mavx512cd)
    onward_simd_variant(${target} sse4 HIGHWAY HWY_SSE4 FLAGS ${sse4})
    onward_simd_variant(${target} avx2 HIGHWAY HWY_AVX2 FLAGS ${avx2})
    onward_simd_variant(${target} avxvnni EXTENDS avx2 FILES ${byte_products} FLAGS ${avx2} -mavxvnni)
    onward_simd_variant(${target} avx512 HIGHWAY HWY_AVX3 FLAGS ${avx512})
    onward_simd_variant(${target} avx512vnni EXTENDS avx512 FILES ${byte_products}
                        FLAGS ${avx512} -mavx512vnni)
    onward_simd_variant(${target} avx512bf16 EXTENDS avx512 FILES bf16_gemm.cpp
                        FLAGS ${avx512} -mavx512bf16)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
    if(APPLE)
      # Every Mac has the dot product. Zig, which cross-compiles for it, does not pass -march on.
      set(i8mm "SHELL:-Xclang -target-feature -Xclang +i8mm")
      set(bf16 "SHELL:-Xclang -target-feature -Xclang +bf16")
    else()
      set(dot -march=armv8.2-a+dotprod)
      set(i8mm ${dot}+i8mm)
      set(bf16 -march=armv8.2-a+bf16)
    endif()
    # The scalar kernels have no use for these, which the compiler may take for granted.
    set(scalar -U__ARM_FEATURE_DOTPROD -U__ARM_FEATURE_MATMUL_INT8)
    onward_simd_variant(${target} neon HIGHWAY HWY_NEON)
    onward_simd_variant(${target} neondot EXTENDS neon FILES ${byte_products} FLAGS ${dot})
    onward_simd_variant(${target} neoni8mm EXTENDS neon FILES integer_gemm.cpp FLAGS ${i8mm})
    onward_simd_variant(${target} neonbf16 EXTENDS neon FILES bf16_gemm.cpp FLAGS ${bf16})
  endif()
  onward_simd_variant(${target} baseline HIGHWAY HWY_SCALAR FLAGS -DHWY_COMPILE_ONLY_SCALAR ${scalar})
endfunction()

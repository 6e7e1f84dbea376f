# Compiles src/providers/cpu/simd once for each instruction set. src/providers/cpu/isa.cpp checks for
# the same features at run time.

function(onward_simd_variant target name highway_target)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/providers/cpu/simd/*.cpp)
  add_library(onward_simd_${name} OBJECT ${sources})
  target_include_directories(onward_simd_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(onward_simd_${name} PRIVATE onward_options onward::highway)
  target_compile_definitions(onward_simd_${name} PRIVATE
    ONWARD_ISA=${name} ONWARD_HWY_TARGET=${highway_target}
    HWY_DISABLE_PCLMUL_AES HWY_DISABLE_F16C)
  # Optimized in every build type: an inline function left out of line could be shared between sets.
  target_compile_options(onward_simd_${name} PRIVATE -O2 ${ARGN})
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:onward_simd_${name}>)
endfunction()

function(onward_add_simd target)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(sse4 -msse4.2 -mpopcnt)
    set(avx2 ${sse4} -mavx2 -mfma -mbmi -mbmi2)
    set(avx512 ${avx2} -mavx512f -mavx512vl -mavx512dq -mavx512bw -mavx512cd)
    onward_simd_variant(${target} sse4 HWY_SSE4 ${sse4})
    onward_simd_variant(${target} avx2 HWY_AVX2 ${avx2})
    onward_simd_variant(${target} avx512 HWY_AVX3 ${avx512})
    onward_simd_variant(${target} avx512vnni HWY_AVX3 ${avx512} -mavx512vnni)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
    onward_simd_variant(${target} neon 0)
  endif()
  onward_simd_variant(${target} baseline HWY_SCALAR -DHWY_COMPILE_ONLY_SCALAR)
endfunction()

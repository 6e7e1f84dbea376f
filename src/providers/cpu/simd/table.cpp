#include "providers/cpu/simd/vector.h"

static_assert(HWY_TARGET == ONWARD_HWY_TARGET,
              "the compiler flags did not select the instruction set that they should");

namespace onward::cpu::simd::ONWARD_ISA {

/// Call this only on a CPU that has this instruction set.
void add_all(Kernels& table) {
  table.has_avx2 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
  add_attention(table);
  add_block_gemm(table);
  add_depthwise(table);
  add_distances(table);
  add_double_gemm(table);
  add_elementwise(table);
  add_decode_attention(table);
  add_gemm(table);
  add_integer_gemm(table);
  add_integer_winograd(table);
  add_linear_attention(table);
  add_moments(table);
  add_packing(table);
  add_paged_attention(table);
  add_paired_gemm(table);
  add_quantization(table);
  add_random(table);
  add_rows(table);
  add_training(table);
  add_transposition(table);
  add_windows(table);
  add_winograd(table);
}

}  // namespace onward::cpu::simd::ONWARD_ISA

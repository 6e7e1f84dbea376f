// Transposing matrices of 4-byte words.
#pragma once

#include "providers/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {

/// Writes `width` numbers to each row of the target: `rows` from the source, and then zeros.
void transpose_padded(const float* source, int64_t source_stride, int64_t rows, int64_t columns,
                      float* target, int64_t target_stride, int64_t width);

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();

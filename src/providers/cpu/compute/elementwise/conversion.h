// Casts, with the CPU's own instructions where they are faster.
#pragma once

#include "base/numbers/convert.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

using onward::convert;

/// Gives what the portable `convert` does.
void convert(const simd::Kernels& simd, DType from, const void* source, DType to, void* target,
             int64_t count, ConvertOptions options = {});

}  // namespace onward::cpu

#pragma once

#include "providers/cpu/simd/training.h"

namespace onward::cpu {

/// The ratio is below 1.
inline simd::Dropout dropout_of(double ratio, const uint32_t* key) {
  return {
      {key[0], key[1]}, static_cast<uint32_t>(ratio * 0x1p32), static_cast<float>(1 / (1 - ratio))};
}

}  // namespace onward::cpu

#pragma once

#include "ops/random/dropout.h"
#include "providers/gpu/device/task.h"

namespace onward::gpu {

/// Defines DROPPED(x, i), which is what kKeyedDropout makes of element i. The ratio is below 1.
inline Task& with_dropout(Task& task, const Array& key, double ratio) {
  using namespace ops::dropout_hash;
  return task.reads("seed", key)
      .number("least_kept", Tensor::scalar(static_cast<uint32_t>(ratio * 0x1p32)))
      .number("boost", Tensor::scalar(static_cast<float>(1 / (1 - ratio))))
      .include(text(R"(
        FUNCTION u32 dropout_hash(u32 i, u32 first, u32 second) {{
          u32 h = (i + first) * {}u;
          h = (h ^ h >> 16 ^ second) * {}u;
          return (h ^ h >> 15) * {}u;
        }}
        #define DROPPED(x, i) (dropout_hash(i, seed(0), seed(1)) >= least_kept ? (x) * boost : 0)
      )",
                    kFirst, kSecond, kThird) +
               "\n");
}

}  // namespace onward::gpu

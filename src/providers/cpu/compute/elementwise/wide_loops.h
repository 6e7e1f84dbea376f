// Plain loops that the compiler vectorises, for the many element types that simd/ does not serve.
#pragma once

#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

#if defined(__x86_64__)
template <class Loop>
__attribute__((target("avx2"), flatten)) auto run_with_avx2(Loop loop) {
  return loop();
}
#endif

/// Calls `loop`, in a form that is compiled for AVX2 where `simd` has that. Both forms give the
/// same bits. The loop should capture by value, so that its stores cannot change its bounds.
///
/// The second form costs build time, so it is made only for elements of `kBytes` from 4 on.
template <size_t kBytes = 4, class Loop>
auto run_wide([[maybe_unused]] const simd::Kernels& simd, Loop loop) {
#if defined(__x86_64__)
  if constexpr (kBytes >= 4) {
    if (simd.has_avx2) return run_with_avx2(loop);
  }
#endif
  return loop();
}

}  // namespace onward::cpu

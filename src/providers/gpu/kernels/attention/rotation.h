#pragma once

#include "providers/gpu/device/task.h"

namespace onward::gpu {

/// Defines ROTATED(x, at, d, angles), which is what kRotate makes of element `at` of the array x.
/// That is number `d` of its head, whose angles start at `angles` in this input and the next.
inline Task with_rotation(Task task, const Setup& s, size_t cosines) {
  const bool is_interleaved = s.node.flag("interleaved");
  return task.reads("cosines", input(s, cosines))
      .reads("sines", input(s, cosines + 1))
      .index("pairs", s.shape(cosines)[3])
      .define("PAIR_OF(d)", is_interleaved ? "((d) / 2)" : "((d) % pairs)")
      .define("PARTNER(x, at, d)", is_interleaved
                                       ? "((d) % 2 == 0 ? -x((at) + 1) : x((at) - 1))"
                                       : "((d) < pairs ? -x((at) + pairs) : x((at) - pairs))")
      .define("ROTATED(x, at, d, angles)", R"(((d) >= 2 * pairs ? x(at) :
        cosines((angles) + PAIR_OF(d)) * x(at) + sines((angles) + PAIR_OF(d)) * PARTNER(x, at, d)))");
}

}  // namespace onward::gpu

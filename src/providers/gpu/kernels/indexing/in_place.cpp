#include "providers/gpu/kernels/indexing/in_place.h"

namespace onward::gpu {

Launch start_from_data(Setup& s, const Gpu& gpu, size_t i) {
  s.allow_in_place(i, i);
  const Array x = input(s, i).in_words(s.size(i));
  const Command copy = gpu.task("duplicate")
                           .reads("x", x)
                           .writes("y", output(s, i).as(x.dtype))
                           .for_each(x.size, "set_y(i, x(i));");
  return [copy, i](const Call& call) {
    if (call.input(i) != call.output(i)) copy(call);
  };
}

}  // namespace onward::gpu

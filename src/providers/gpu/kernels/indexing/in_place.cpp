#include "providers/gpu/kernels/indexing/in_place.h"

namespace onward::gpu {

Launch start_from_data(Setup& s, const Gpu& gpu, size_t i) {
  s.allow_in_place(i, i);
  const Command copy = gpu.task("duplicate")
                           .reads("x", input(s, i).raw())
                           .writes("y", output(s, i).raw())
                           .for_each(s.size(i), "set_y(i, x(i));");
  return [copy, i](const Call& call) {
    if (call.input(i) != call.output(i)) copy(call);
  };
}

}  // namespace onward::gpu

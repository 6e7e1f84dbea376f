// The patches of DeformConv, which an ordinary convolution then multiplies.

#include "ops/convolution/deform_conv.h"
#include "providers/cpu/compute/image/sampler.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

template <class T>
Launch deformed_patches_of(const Setup& s) {
  const Shape input = s.shape();
  const Shape weights = s.ints(2);
  const ops::Window window = ops::window_of(s.node, ops::spatial(input), ops::spatial(weights));
  const int64_t groups = s.node.integer("offset_group");
  return [window, lines = lines_of(input), channels = input[1] / groups, plane = product(input, 2),
          taps = product(weights, 2), pixels = s.out_shape()[2],
          blocks = input[0] * groups](const Call& call) {
    const int64_t rank = std::ssize(lines);
    const auto cycles = static_cast<double>(pixels * (8 * channels + 60));
    call.team().for_ranges(blocks * taps, cycles, [&](int64_t task, int64_t end) {
      Sampler<T> sampler(channels, plane, taps * pixels);
      const auto describe = [&](int64_t pixel, std::vector<Taps>& axes) {
        for (int64_t i = rank - 1, rest = pixel, tap = task % taps; i >= 0; --i) {
          const auto& axis = window[i];
          const int64_t regular =
              rest % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.pad_begin;
          const T shift = call.in<T>(1)[(task * rank + i) * pixels + pixel];
          lines[i].add_taps(static_cast<double>(regular) + shift, axes[i]);
          rest /= axis.output;
          tap /= axis.kernel;
        }
        if (const T* mask = call.in<T>(3)) {
          for (Tap& tap : axes[0]) tap.weight *= mask[task * pixels + pixel];
        }
      };
      for (; task < end; ++task) {
        const int64_t first = task / taps * channels;
        sampler.run(call.in<T>(0) + first * plane,
                    call.out<T>() + (first * taps + task % taps) * pixels, pixels, rank, describe);
      }
    });
  };
}

Launch deformed_patches(Setup& s) {
  return visit_float(s.dtype(), [&]<class T>() { return deformed_patches_of<T>(s); });
}

}  // namespace

void add_deform_conv(KernelTable& table) {
  table.add(ops::kDeformedPatches, native_floats, deformed_patches);
}

}  // namespace onward::cpu

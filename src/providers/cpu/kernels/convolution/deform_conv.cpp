// The patches of DeformConv, which an ordinary convolution then multiplies.

#include "ops/convolution/deform_conv.h"
#include "providers/cpu/compute/image/bilinear_sampler.h"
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
      const auto coordinate = [&](int64_t i, int64_t position, int64_t tap, int64_t pixel) {
        const int64_t regular =
            position * window[i].stride + tap * window[i].dilation - window[i].pad_begin;
        return static_cast<T>(regular) + call.in<T>(1)[(task * rank + i) * pixels + pixel];
      };
      const auto factor = [&, mask = call.in<T>(3)](int64_t pixel) {
        return mask != nullptr ? mask[task * pixels + pixel] : 1;
      };
      const auto describe = [&](int64_t pixel, std::vector<Taps>& axes) {
        for (int64_t i = rank - 1, rest = pixel, tap = task % taps; i >= 0; --i) {
          lines[i].add_taps(coordinate(i, rest % window[i].output, tap % window[i].kernel, pixel),
                            axes[i]);
          rest /= window[i].output;
          tap /= window[i].kernel;
        }
        for (Tap& tap : axes[0]) tap.weight *= factor(pixel);
      };
      const auto locate = [&](int64_t pixel) {
        const int64_t tap = task % taps;
        return Position<T>{coordinate(0, pixel / window[1].output, tap / window[1].kernel, pixel),
                           coordinate(1, pixel % window[1].output, tap % window[1].kernel, pixel),
                           factor(pixel)};
      };
      for (; task < end; ++task) {
        const int64_t first = task / taps * channels;
        const T* x = call.in<T>(0) + first * plane;
        T* y = call.out<T>() + (first * taps + task % taps) * pixels;
        if (BilinearSampler<T>::suits(lines)) {
          BilinearSampler<T>(lines, channels, taps * pixels).run(x, y, pixels, locate);
        } else {
          sampler.run(x, y, pixels, rank, describe);
        }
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

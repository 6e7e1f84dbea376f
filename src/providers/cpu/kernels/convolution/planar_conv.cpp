// Convolution with channels first, for one filter in each group. Vectors run along the rows.

#include "providers/cpu/compute/convolution/conv_weights.h"
#include "providers/cpu/compute/elementwise/walk.h"
#include "providers/cpu/kernels/convolution/padded_image.h"
#include "providers/cpu/lowering/private_ops.h"
#include "providers/cpu/simd/images.h"

namespace onward::cpu {
namespace {

/// Lists where a window's taps lie in the planes of one group, in the order of the packed weights.
Ints planar_taps(const ops::Window& window, const Ints& strides, int64_t channels) {
  Ints offsets = {0};
  const auto subdivide = [&](int64_t count, int64_t step) {
    for (const int64_t offset : std::exchange(offsets, {})) {
      for (int64_t i = 0; i < count; ++i) offsets.push_back(offset + i * step);
    }
  };
  for (size_t i = 0; i < window.size(); ++i)
    subdivide(window[i].kernel, window[i].kernel > 1 ? window[i].dilation * strides[i + 1] : 0);
  subdivide(channels, strides[0]);
  return offsets;
}

Launch convolve_planes(Setup& s, const Simd& simd) {
  const Shape input = s.shape();
  const Shape& shape = s.node.ints("weight_shape");
  const ConvWeights layout(simd, shape, shape[0], false);
  const ops::Window window = ops::window_of(s.node, ops::spatial(input), ops::spatial(shape));
  const PaddedImage padded(s, simd, window, input[0] * input[1], 1);

  Ints strides = strides_of(padded.shape());
  strides.pop_back();
  const Ints taps = planar_taps(window, strides, layout.channels);
  strides.insert(strides.begin(), strides[0] * input[1]);
  strides[1] *= layout.channels;
  Ints filters(input.size());
  filters[1] = 1;
  const Walk walk(s.out_shape(), {strides_of(s.out_shape()), strides, filters});
  const bool has_rows = walk.steps()[1] == 1 && walk.steps()[2] == 0;

  const int64_t filter_stride = layout.is_depthwise() ? 1 : layout.group_size();
  const int64_t tap_stride = layout.is_depthwise() ? layout.groups : simd.lanes;
  return [=, &simd, activation = activation_of(s.node)](const Call& call) {
    const float* x = padded.of(call);
    const float* bias = call.in<float>(kBiasInput);
    walk.run(call.team(), static_cast<double>(taps.size() + 1) / static_cast<double>(simd.lanes),
             [&](const Walk::Offsets& at, int64_t count) {
               float* y = call.out<float>() + at[0];
               for (int64_t i = 0; i < (has_rows ? 1 : count); ++i) {
                 const int64_t filter = at[2] + i * walk.steps()[2];
                 simd.convolve_line({x + at[1] + i * walk.steps()[1], taps.data(), std::ssize(taps),
                                     y + i, has_rows ? count : 1},
                                    call.in<float>(1) + filter * filter_stride, tap_stride,
                                    bias != nullptr ? bias[filter] : 0);
               }
               if (activation.function != simd::Function::kIdentity)
                 simd.unary(activation, y, y, count);
             });
  };
}

}  // namespace

void add_planar_conv(KernelTable& table) { table.add(kPlanarConv, any_type, convolve_planes); }

}  // namespace onward::cpu

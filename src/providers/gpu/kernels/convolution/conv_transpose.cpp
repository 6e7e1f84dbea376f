// The col2im that is the second half of ConvTranspose. The first half is a matrix product.

#include "ops/convolution/conv_transpose.h"
#include "providers/gpu/kernels/convolution/windows.h"

namespace onward::gpu {
namespace {

/// Each element of the result gathers from the windows that cover it.
Launch conv_transpose_col2im(Setup& s, const Gpu& gpu) {
  const Shape patches = s.shape();
  const Shape weights = s.ints(1);
  const ops::Window window = ops::transposed_window(
      s.node, {patches.begin() + 1, patches.end() - 1}, ops::spatial(weights));
  return windowed(gpu.task("conv_transpose_col2im"), window)
      .reads("x", input(s))
      .reads_if_given("bias", s, 2)
      .writes("y", output(s))
      .index("channels", s.out_shape().back())
      .index("filters", weights[1])
      .for_each(s.out_size(), R"(
        const idx channel = i % channels;
        y_t sum = 0;
        #if HAS_bias
        sum = bias(channel);
        #endif
        for (idx tap = 0; tap < taps; ++tap) {
          const idx out_pixel = OUT_PIXEL_OF(i / channels % in_pixels, tap);
          if (out_pixel < 0) continue;
          sum += x((i / channels / in_pixels * out_pixels + out_pixel) * channels * taps +
                   (channel / filters * taps + tap) * filters + channel % filters);
        }
        set_y(i, sum);
      )");
}

}  // namespace

void add_conv_transpose(KernelTable& table) {
  table.add(ops::kConvTransposeCol2Im, KernelTable::Work::kComputes, conv_transpose_col2im);
}

}  // namespace onward::gpu

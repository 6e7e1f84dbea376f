#include "providers/gpu/kernels/convolution/folding.h"

#include "providers/gpu/device/warps.h"

namespace onward::gpu {
namespace {

constexpr int64_t kTensorChannels = 8;

/// A thread takes 8 channels of a folded pixel. FOR_ORIGINALS runs a statement for each of those
/// that the original has, with its offset there in `at`.
constexpr std::string_view kForOriginals = R"(
#define FOR_ORIGINALS(statement)                                                   \
  UNROLL for (int p = 0; p < 8; ++p) {                                             \
    const int channel = (u32)i % (FOLDED_CHANNELS / 8) * 8 + p;                    \
    idx pixel = i / (FOLDED_CHANNELS / 8), at = channel % CHANNELS, step = CHANNELS; \
    int phase = channel / CHANNELS;                                                \
    bool is_inside = true;                                                         \
    UNROLL for (int axis = COUNT(folds) - 1; axis >= 0; --axis) {                  \
      const idx place = pixel % folded_sizes[axis] * folds[axis] + phase % folds[axis] - pads[axis]; \
      is_inside &= place >= 0 && place < sizes[axis];                              \
      at += is_inside ? place * step : 0;                                          \
      step *= sizes[axis];                                                         \
      pixel /= folded_sizes[axis];                                                 \
      phase /= folds[axis];                                                        \
    }                                                                              \
    at += pixel * step;                                                            \
    if (is_inside && phase == 0) statement;                                        \
  }
)";

constexpr std::string_view kFold = R"(
  Pack<u16, 8> numbers = {};
  FOR_ORIGINALS(numbers.at[p] = plain_data[at])
  store_pack(folded_data + 8 * i, numbers);
)";

}  // namespace

bool FoldedConvolution::suits(const Convolution& c) {
  const auto is_usual = [](const auto& axis) {
    const int64_t reach = (axis.kernel - 1) * axis.dilation;
    return axis.pad_begin <= reach && axis.pad_end <= reach && reach < 2 * axis.input;
  };
  return c.has_channels_last && size_of(c.dtype) == 2 && c.groups == 1 &&
         c.pass != Convolution::Pass::kImageGradient && c.w[1] < kTensorChannels &&
         c.w[0] % kTensorChannels == 0 && product(c.x) > 0 &&
         std::ranges::all_of(c.window, is_usual);
}

FoldedConvolution::FoldedConvolution(Setup& s, const Convolution& original)
    : problem(original), original_(original) {
  for (size_t i = 0; i < problem.window.size(); ++i) {
    auto& axis = problem.window[i];
    const int64_t fold = axis.dilation == 1 && axis.kernel >= axis.stride ? axis.stride : 1;
    folds_.push_back(fold);
    axis.kernel = problem.w[i + 2] = ceil_div(axis.kernel, fold);
    axis.stride /= fold;
    axis.pad_begin = axis.pad_end = 0;
    axis.input = problem.x[i + 2] =
        (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
  }
  problem.x[1] = problem.w[1] = round_up(original.w[1] * product(folds_), kTensorChannels);
  x = scratch(s, problem.dtype, product(problem.x));
  w = scratch(s, problem.dtype, product(problem.w));
}

Task FoldedConvolution::start(Task task, const Shape& plain, const Shape& folded,
                              bool is_padded) const {
  Ints pads;
  for (const auto& axis : original_.window) pads.push_back(is_padded ? axis.pad_begin : 0);
  return task.include(warp_helpers())
      .include(kForOriginals)
      .define("CHANNELS", plain[1])
      .define("FOLDED_CHANNELS", folded[1])
      .constants("folds", folds_)
      .indices("sizes", ops::spatial(plain))
      .indices("folded_sizes", ops::spatial(folded))
      .indices("pads", pads);
}

Command FoldedConvolution::fold_image(const Gpu& gpu, const Array& from) const {
  return start(gpu.task("fold_pixels"), original_.x, problem.x, true)
      .reads("plain", from)
      .writes("folded", x)
      .for_each(x.size / 8, kFold);
}

Command FoldedConvolution::fold_weights(const Gpu& gpu, const Array& from) const {
  return start(gpu.task("fold_pixels"), original_.w, problem.w, false)
      .reads("plain", from)
      .writes("folded", w)
      .for_each(w.size / 8, kFold);
}

Command FoldedConvolution::unfold_weights(const Gpu& gpu, const Array& to) const {
  return start(gpu.task("unfold_pixels"), original_.w, problem.w, false)
      .writes("plain", to)
      .reads("folded", w)
      .for_each(w.size / 8, "FOR_ORIGINALS(plain_data[at] = folded_data[8 * i + p])");
}

}  // namespace onward::gpu

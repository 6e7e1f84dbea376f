// Resize.

#include <cmath>

#include "ops/families.h"
#include "ops/image/images.h"

namespace onward::ops {
namespace {

constexpr size_t kRoi = 1;
constexpr size_t kScales = 2;
constexpr size_t kSizes = 3;
constexpr double kMaxSize = 0x1p53;

enum Policy : uint8_t { kStretch, kNotLarger, kNotSmaller };

int policy_of(const Node& node) {
  return node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
}

/// Returns whether input `i` is given, or nothing if that is not yet known. Opset 11 could not
/// leave an input out, so it passed an empty one.
std::optional<bool> is_given(const Inference& c, size_t i) {
  if (!c.has(i)) return false;
  const auto size = c.size(i);
  return size ? std::optional(*size > 0) : std::nullopt;
}

void require_length(const Inference& c, size_t i, size_t length, std::string_view role) {
  c.require_shape(i, {static_cast<int64_t>(length)}, role);
}

Dim scaled(const Dim& size, double scale) {
  require(scale > 0 && scale < kMaxSize, "expected each scale to be positive and finite, got {}",
          scale);
  if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
  if (!size.is_constant()) return Dim::unknown();
  // The product is taken in float32, as exporters take it: 10 * 0.7F is 7 there, but just short of
  // it in float64.
  const double result = static_cast<float>(size.value()) * static_cast<float>(scale);
  require(result < kMaxSize, "a size of {} is too large to scale by {}", size, scale);
  return static_cast<int64_t>(result);
}

Dims sizes_from_scales(const Inference& c, Dims sizes) {
  require_length(c, kScales, sizes.size(), "the scales");
  if (c.constant(kScales) == nullptr) return unknown_dims(std::ssize(sizes));
  const std::vector<double> scales = c.constant(kScales)->to_doubles();
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = scaled(sizes[i], scales[i]);
  return sizes;
}

Dims sizes_as_given(const Inference& c, const Dims& inputs) {
  require_length(c, kSizes, inputs.size(), "the sizes");
  Dims sizes = c.elements(kSizes).value_or(unknown_dims(std::ssize(inputs)));
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!sizes[i].is_constant()) continue;
    require(sizes[i].value() >= 0, "expected no negative sizes, got {}", sizes);
    require(inputs[i] != 0 || sizes[i] == 0, "cannot resize the empty shape {} to {}", inputs,
            sizes);
  }
  if (policy_of(c.node) == kStretch) return sizes;
  const auto from = to_ints(inputs);
  const auto to = to_ints(sizes);
  if (!from || !to) return unknown_dims(std::ssize(inputs));
  const Ratio scale = common_scale(c.node, *from, *to).value_or(Ratio());
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double size = static_cast<double>((*from)[i]) * scale.numerator / scale.denominator;
    require(size < kMaxSize, "the sizes {} are too large", *to);
    sizes[i] = std::llround(size);
  }
  return sizes;
}

void resize_shapes(Inference& c) {
  const ResizeModes modes(c.node);
  policy_of(c.node);
  require(modes.interpolation == Interpolation::kNearest || is_float(c.dtype(0)) ||
              is_integer(c.dtype(0)),
          "expected numbers to interpolate, got {}", c.dtype(0));
  const auto has_scales = is_given(c, kScales);
  const auto has_sizes = is_given(c, kSizes);
  if (!c.in(0).shape) {
    // Without 'axes', the scales or sizes tell the rank.
    const size_t i = has_scales.value_or(false) ? kScales : kSizes;
    if (c.node.has("axes") || !is_given(c, i).value_or(false)) return;
    return c.set_shape(unknown_dims(std::min(c.size(i).value_or(0), kMaxRank)));
  }
  const Ints axes = resize_axes(c.node, c.rank(0));
  if (modes.alignment == Alignment::kCrop && is_given(c, kRoi).value_or(false)) {
    require_length(c, kRoi, 2 * axes.size(), "the roi");
  }
  Dims shape = c.shape(0);
  Dims sizes = unknown_dims(std::ssize(axes));
  if (has_scales && has_sizes) {
    require(*has_scales != *has_sizes, "expected either scales or sizes, got {}",
            *has_scales ? "both" : "neither");
    const Dims inputs = permute(shape, axes);
    sizes = *has_scales ? sizes_from_scales(c, inputs) : sizes_as_given(c, inputs);
  }
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  c.set_shape(std::move(shape));
}

}  // namespace

Interpolation interpolation_of(const Node& node) {
  return static_cast<Interpolation>(node.choice("mode", {"nearest", "linear", "cubic"}));
}

ResizeModes::ResizeModes(const Node& node)
    : interpolation(interpolation_of(node)),
      rounding(static_cast<Rounding>(node.choice(
          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
      alignment(static_cast<Alignment>(
          node.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}))) {}

Ints resize_axes(const Node& node, int64_t rank) {
  return node.ints("axes").empty() ? iota(0, rank) : resolve_axes(node.ints("axes"), rank);
}

std::optional<Ratio> common_scale(const Node& node, const Ints& inputs, const Ints& sizes) {
  const int policy = policy_of(node);
  std::optional<Ratio> best;
  for (size_t i = 0; policy != kStretch && i < inputs.size(); ++i) {
    if (inputs[i] == 0) continue;
    const Ratio scale = {static_cast<double>(sizes[i]), static_cast<double>(inputs[i])};
    if (!best || (scale.value() < best->value()) == (policy == kNotLarger)) best = scale;
  }
  return best;
}

void define_resize(OpRegistry& ops) {
  ops.add({.name = "Resize",
           .since = 19,
           .signature = "T, #float?, #float?, #int64? -> T",
           .attributes = {{"antialias", 0},
                          "axes",
                          {"coordinate_transformation_mode", "half_pixel"},
                          {"cubic_coeff_a", -0.75F},
                          {"exclude_outside", 0},
                          {"extrapolation_value", 0.0F},
                          {"keep_aspect_ratio_policy", "stretch"},
                          {"mode", "nearest"},
                          {"nearest_mode", "round_prefer_floor"}},
           .traits = kAnyRank,
           .shapes = resize_shapes});
}

}  // namespace onward::ops

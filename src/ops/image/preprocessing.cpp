// Operators that prepare an image: ImageDecoder, and the Crop and ImageScaler that ONNX dropped
// after opset 9, which older converters wrote.

#include "ops/families.h"

namespace onward::ops {
namespace {

void image_shapes(Inference& c) {
  const bool is_gray = c.node.choice("pixel_format", {"RGB", "BGR", "Grayscale"}) == 2;
  c.set_shape({Dim::unknown(), Dim::unknown(), is_gray ? 1 : 3});
}

/// The border is the top-left corner and then the margins at the far ends, each with its width
/// first. If `scale` gives a height and a width, those take the place of the margins.
Values crop(Builder& b, const Node& node) {
  const Expr x = with_rank(b(node.input(0)), 4);
  const Ints& border = node.ints("border");
  const Ints& scale = node.ints("scale");
  require(border.size() == 4 && std::ranges::min(border) >= 0,
          "expected 'border' to be four sizes, got {}", border);
  require(scale.empty() || (scale.size() == 2 && std::ranges::min(scale) >= 0),
          "expected 'scale' to be a height and a width, got {}", scale);
  const Expr corner = b.ints({border[1], border[0]});
  const Expr size =
      scale.empty() ? x.dims(2) - corner - b.ints({border[3], border[2]}) : b.ints(scale);
  const Expr ends = (corner + size).with("Max", b.ints({0}));
  // Slice clamps its bounds, so a window that leaves the image is refused by the Reshape.
  return {b.op("Slice", {x, corner, ends, b.ints({2, 3})})
              .reshape_to(b.concat({x.dims(0, 2), size.with("Max", 0 - size)}))};
}

Values image_scaler(Builder& b, const Node& node) {
  const Expr x = with_rank(b(node.input(0)), 4);
  const Expr scaled = x * node.real("scale");
  const Floats& bias = node.floats("bias");
  if (bias.empty()) return {scaled};
  // The reshape refuses a bias that lacks a number for some channel.
  const Expr vector = b.constant(Tensor::of(bias).cast(x->dtype())).reshape_to(x.dim(1));
  return {scaled + per_channel(vector, x)};
}

}  // namespace

void define_image_preprocessing(OpRegistry& ops) {
  ops.add({.name = "ImageDecoder",
           .since = 20,
           .signature = "uint8 -> uint8",
           .attributes = {{"pixel_format", "RGB"}},
           .traits = kDynamic | kAnyRank,
           .shapes = image_shapes});
  add_macro(ops, "Crop", "T -> T", {"border", "scale"}, crop);
  add_macro(ops, "ImageScaler", "T:float -> T", {"bias", {"scale", 1.0F}}, image_scaler);
}

}  // namespace onward::ops

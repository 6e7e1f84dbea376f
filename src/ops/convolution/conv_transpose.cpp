// ConvTranspose and Col2Im. A transposed convolution is a matrix product that gives a patch for
// each input pixel, followed by a col2im that adds the patches into the result.

#include "ops/convolution/conv_transpose.h"

#include "ops/convolution/channels_last.h"
#include "ops/convolution/convolution.h"
#include "ops/families.h"
#include "ops/per_axis.h"

namespace onward::ops {
namespace {

bool is_below(const Dim& dim, int64_t least) { return dim.is_constant() && dim.value() < least; }

/// Some exporters put the batch and the channels in too.
Ints requested_output_shape(const Node& node, size_t rank) {
  const bool is_whole = node.ints("output_shape").size() == rank + 2;
  const Ints shape = per_axis(node, "output_shape", is_whole ? rank + 2 : rank, 1);
  return {shape.end() - static_cast<ptrdiff_t>(rank), shape.end()};
}

std::vector<WindowAxis<Dim>> spread_window(const Node& node, const Dims& input,
                                           const Dims& kernel) {
  const size_t rank = input.size();
  const Ints strides = per_axis(node, "strides", rank, 1);
  const Ints dilations = per_axis(node, "dilations", rank, 1);
  const Ints pads = per_axis(node, "pads", 2 * rank, 0);
  const Ints extra = per_axis(node, "output_padding", rank, 0);
  const Ints requested = requested_output_shape(node, rank);
  enum : uint8_t { kExplicit, kBlank, kValid, kSameUpper, kSameLower };
  const int padding = node.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const bool has_request = !node.ints("output_shape").empty();

  std::vector<WindowAxis<Dim>> window;
  window.reserve(rank);
  for (size_t i = 0; i < rank; ++i) {
    const Dim full = (input[i] - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1 + extra[i];
    WindowAxis<Dim> axis{full, input[i], kernel[i], 0, 0, strides[i], dilations[i]};
    if (has_request || padding >= kSameUpper) {
      // A result larger than the windows reach grows at its end alone.
      axis.input = has_request ? Dim(requested[i]) : min(input[i] * strides[i], full);
      const Dim total = max(full - axis.input, 0);
      axis.pad_begin = padding == kSameUpper ? total / 2 : total - total / 2;
      axis.pad_end = total - axis.pad_begin;
    } else if (padding != kValid) {
      axis.pad_begin = pads[i];
      axis.pad_end = pads[rank + i];
      axis.input = full - pads[i] - pads[rank + i];
    }
    require(!is_below(axis.input, 1), "the pads {} leave nothing of the spatial shape {}", pads,
            input);
    require(full.is_constant() || !input[i].is_constant() || !kernel[i].is_constant(),
            "the strides {} are too large for the spatial shape {}", strides, input);
    window.push_back(std::move(axis));
  }
  return window;
}

void conv_transpose_shapes(Inference& c) {
  if (!c.in(0).shape && !c.in(1).shape) return;
  const Dims unknown = unknown_dims(c.rank(c.in(0).shape ? 0 : 1));
  const Dims shape =
      transposed_shape(c.node, c.in(0).shape.value_or(unknown), c.in(1).shape.value_or(unknown));
  if (c.has(2) && c.in(2).shape) c.require_shape(2, {shape[1]}, "the bias");
  c.set_shape(shape);
}

/// A product gives each input pixel's whole window, and the windows are then added up, so no zero
/// is ever multiplied.
Values conv_transpose(Builder& b, const Node& node) {
  const int64_t rank = node.output()->rank();
  if (rank < 0) return {};
  const Expr x = with_rank(b(node.input(0)), rank);
  const Expr w = with_rank(b(node.input(1)), rank);
  const int64_t groups = node.integer("group");
  const Ints to_end = to_channels_last(rank);
  Attributes attributes = node.attributes();
  const auto finish = [&](Value* patches, Value* weight_shape) -> Values {
    return {b.op(kConvTransposeCol2Im, {patches, weight_shape, node.input(2)}, attributes)
                .transpose(to_channels_first(rank))};
  };
  const Expr by_channel = w.transpose(to_end).then("Flatten");
  if (groups == 1) return finish(x.transpose(to_end).with("MatMul", by_channel), w.dims());
  if (w->dim(0) == groups && w->dim(1) == 1 && x->dim(1) == groups) {
    // The convolution is depthwise. Seen as one group, its patches have their channels side by
    // side.
    set_attribute(attributes, {"group", 1});
    const Expr patches = x.transpose(to_end).unsqueeze({rank - 1}) * by_channel.transpose({1, 0});
    return finish(patches.reshape_to(b.concat({x.dim(0), x.dims(2), by_channel.dim(1) * x.dim(1)})),
                  b.concat({w.dim(0), w.dim(0), w.dims(2)}));
  }
  const Expr count = b.ints({groups});
  const Expr channels = w.dim(0) / count;
  const Expr filters =
      by_channel.reshape_to(b.concat({count, channels, by_channel.dim(1)}))
          .transpose({0, 2, 1})
          .reshape_to(b.concat({count * by_channel.dim(1), channels, b.ints(Ints(rank - 2, 1))}));
  return finish(b.op("Conv", {x, filters}, {{"group", groups}}).transpose(to_end), w.dims());
}

void conv_transpose_col2im_shapes(Inference& c) {
  const int64_t rank = c.rank(0);
  require(rank >= 3, "expected batch, spatial and channel axes, got shape {}", c.shape(0));
  c.require_shape(1, {rank}, "the weights' shape");
  const Dims weights = c.elements(1).value_or(unknown_dims(rank));
  Dims input = permute(c.shape(0), to_channels_first(rank));
  const Dim depth = std::exchange(input[1], weights[0]);
  const Dims shape = transposed_shape(c.node, input, weights);
  const Dim expected = shape[1] * product(weights, 2, rank);
  require(!differ(depth, expected) && (expected.is_constant() || !to_ints(weights)),
          "patches of shape {} do not suit weights of shape {}", c.shape(0), weights);
  if (c.has(2)) c.require_shape(2, {shape[1]}, "the bias");
  c.set_shape(permute(shape, to_channels_last(rank)));
}

void col2im_shapes(Inference& c) {
  c.require_rank(0, 3, "the input");
  c.require_rank(1, 1, "the image's shape");
  c.require_shape(2, c.shape(1), "the block's shape");
  const auto rank = c.size(1);
  if (!rank) return;
  require(*rank <= kMaxRank - 2, "expected at most {} spatial axes, got {}", kMaxRank - 2, *rank);
  const Dims image = c.elements(1).value_or(unknown_dims(*rank));
  const Dims block = c.elements(2).value_or(unknown_dims(*rank));
  for (const Dims& given : {image, block}) {
    const auto sizes = to_ints(given);
    require(!sizes || element_count(*sizes) > 0, "expected positive sizes, got {}", given);
  }
  Dim blocks = 1;
  for (const auto& axis : symbolic_window(c.node, image, block)) blocks = blocks * axis.output;
  const Dims& input = c.shape(0);
  const Dim channels = input[1] / product(block);
  require(blocks.is_constant() || !to_ints(image) || !to_ints(block), "the pads are too large");
  c.require_shape(0, {input[0], channels * product(block), blocks}, "the input");
  Dims shape = {input[0], channels};
  shape.insert(shape.end(), image.begin(), image.end());
  c.set_shape(std::move(shape));
}

}  // namespace

Dims transposed_shape(const Node& node, const Dims& input, const Dims& weights) {
  require(input.size() >= 3 && weights.size() == input.size() && !differ(input[1], weights[0]),
          "an input of shape {} does not suit weights of shape {}", input, weights);
  check_weights(node, weights);
  Dims shape = {input[0], weights[1] * groups_of(node, "group", weights[0])};
  for (const auto& axis : spread_window(node, spatial(input), spatial(weights))) {
    shape.push_back(axis.input);
  }
  return shape;
}

Window transposed_window(const Node& node, const Shape& input, const Shape& kernel) {
  Window window;
  window.reserve(input.size());
  for (const auto& axis : spread_window(node, to_dims(input), to_dims(kernel))) {
    window.push_back({axis.input.value(), axis.output.value(), axis.kernel.value(),
                      axis.pad_begin.value(), axis.pad_end.value(), axis.stride, axis.dilation});
  }
  return window;
}

void define_conv_transpose(OpRegistry& ops) {
  const Attributes transposed =
      convolution_attributes({Attribute("output_padding"), Attribute("output_shape")});
  ops.add({.name = "ConvTranspose",
           .since = 11,
           .signature = "T:float, T, T? -> T",
           .attributes = transposed,
           .traits = kAnyRank,
           .shapes = conv_transpose_shapes,
           .decompose = conv_transpose});
  ops.add({.name = kConvTransposeCol2Im,
           .signature = "T:float, #int64, T? -> T",
           .attributes = transposed,
           .shapes = conv_transpose_col2im_shapes});
  ops.add({.name = "Col2Im",
           .since = 18,
           .signature = "T:number, #int64, #int64 -> T",
           .attributes = {{"auto_pad", "NOTSET"}, "dilations", "pads", "strides"},
           .shapes = col2im_shapes});
}

}  // namespace onward::ops

// Conv, and the checks that all convolutions share.

#include "ops/convolution/convolution.h"

#include "ops/families.h"
#include "ops/geometry.h"

namespace onward::ops {

Attributes convolution_attributes(const Attributes& extra) {
  Attributes attributes = {{"auto_pad", "NOTSET"}, "dilations", {"group", 1},
                           "kernel_shape",         "pads",      "strides"};
  attributes.insert(attributes.end(), extra.begin(), extra.end());
  return attributes;
}

int64_t groups_of(const Node& node, std::string_view name, const Dim& channels) {
  const int64_t groups = node.integer(name);
  require(groups > 0 && groups <= INT32_MAX && !differ(channels / groups * groups, channels),
          "cannot divide {} channels into {} groups", channels, groups);
  return groups;
}

void check_weights(const Node& node, const Dims& weights) {
  const Dims kernel = spatial(weights);
  const Ints& declared = node.ints("kernel_shape");
  require(declared.empty() || std::ranges::equal(to_dims(declared), kernel, std::not_fn(differ)),
          "'kernel_shape' is {}, but the weights have shape {}", declared, weights);
  check_kernel(kernel);
  // Kernels list the taps. The weights' memory bounds that list, unless they take none.
  constexpr int64_t kMaxEmptyTaps = 1 << 16;
  const Dim taps = product(kernel);
  require(
      (weights[0] != 0 && weights[1] != 0) || !taps.is_constant() || taps.value() <= kMaxEmptyTaps,
      "empty weights may have a kernel of at most {} elements, got the shape {}", kMaxEmptyTaps,
      weights);
}

Dims convolution_shape(const Node& node, const Dims& input, const Dims& weights) {
  const int64_t groups = node.integer("group");
  require(input.size() >= 3 && weights.size() == input.size(),
          "an input of shape {} does not suit weights of shape {}", input, weights);
  require(groups > 0 && groups <= INT32_MAX && !differ(weights[0] / groups * groups, weights[0]),
          "cannot divide {} filters into {} groups", weights[0], groups);
  require(!differ(input[1], weights[1] * groups), "expected {} input channels, got shape {}",
          weights[1] * groups, input);
  check_weights(node, weights);
  Dims shape = {input[0], weights[0]};
  for (const auto& axis : symbolic_window(node, spatial(input), spatial(weights))) {
    shape.push_back(axis.output);
  }
  return shape;
}

namespace {

void conv_shapes(Inference& c) {
  if (!c.in(1).shape) return;
  const Dims input = c.in(0).shape ? c.shape(0) : unknown_dims(c.rank(1));
  c.set_shape(convolution_shape(c.node, input, c.shape(1)));
  if (c.has(2) && c.in(2).shape) c.require_shape(2, {c.shape(1)[0]}, "the bias");
}

}  // namespace

void define_convolution(OpRegistry& ops) {
  ops.add({.name = "Conv",
           .since = 11,
           .signature = "T:float, T, T? -> T",
           .attributes = convolution_attributes(),
           .traits = kAnyRank,
           .shapes = conv_shapes,
           .flops = [](const Inference& c) {
             return 2 * output_size(c) *
                    static_cast<double>(product(c.shape(1), 1, c.rank(1)).value());
           }});
}

}  // namespace onward::ops
